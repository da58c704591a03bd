// More static TLS than the loader keeps spare, which is all that it offers while LD_AUDIT is set.
__thread char block[1 << 14] __attribute__((tls_model("initial-exec")));

char *own_block(void) { return block; }
