#include <stdio.h>

int main(void) { return fopen("/etc/hostname", "r") ? puts("hello") < 0 : 1; }
