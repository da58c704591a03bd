// Has a loader and no library, for x86-64 and for i386.
void _start(void) {
  long result;
#ifdef __i386__
  __asm__ volatile("int $0x80" : "=a"(result) : "a"(4), "b"(1), "c"("hello\n"), "d"(6) : "memory");
  __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
#else
  __asm__ volatile("syscall" : "=a"(result) : "a"(1), "D"(1), "S"("hello\n"), "d"(6) : "rcx", "r11", "memory");
  __asm__ volatile("syscall" : : "a"(60), "D"(0));
#endif
}
