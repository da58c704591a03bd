// What a 32-bit program finds in place of boot. Its loader drops this in silence, and complains of a missing file.
__attribute__((visibility("default"))) unsigned la_version(unsigned version) { return 0; }
