// Walks the loader's list of libraries. dlsym would do, but it may allocate, and allocators open files.
#include "probe.h"

#include <dlfcn.h>
#include <link.h>

#pragma weak _r_debug
#pragma weak dlsym

enum { HIDDEN_VERSION = 0x8000 };

static const struct link_map *own_library(void) {
  const struct link_map *library = &_r_debug ? _r_debug.r_map : NULL;
  while (library && library->l_ld != _DYNAMIC) library = library->l_next;
  return library;
}

static const void *section(const struct link_map *library, long tag) {
  for (const Elf64_Dyn *entry = library->l_ld; entry && entry->d_tag; entry++) {
    Elf64_Addr address = entry->d_un.d_ptr;  // The loader relocates it only where it may write.
    if (entry->d_tag == tag) return (void *)(address < library->l_addr ? address + library->l_addr : address);
  }
  return NULL;
}

static void *function_in(const struct link_map *library, const char *name) {
  const uint32_t *table = section(library, DT_GNU_HASH);
  if (!table || !table[0]) return NULL;
  const Elf64_Sym *symbols = section(library, DT_SYMTAB);
  const char *names = section(library, DT_STRTAB);
  const Elf64_Half *versions = section(library, DT_VERSYM);
  const uint32_t *buckets = table + 4 + 2 * table[2], *chains = buckets + table[0] - table[1];
  uint32_t hash = 5381;
  for (const char *letter = name; *letter; letter++) hash = hash * 33 + *letter;
  for (uint32_t index = buckets[hash % table[0]]; index; index = chains[index] & 1 ? 0 : index + 1) {
    const Elf64_Sym *symbol = symbols + index;
    if (!symbol->st_shndx || (versions && versions[index] & HIDDEN_VERSION)) continue;
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && equal(names + symbol->st_name, name))
      return (void *)(library->l_addr + symbol->st_value);
  }
  return NULL;
}

void *find_next(const char *name) {
  const struct link_map *library = own_library();
  if (!library) return dlsym(RTLD_NEXT, name);  // A musl program, started by one that we could not see.
  void *function = NULL;
  while (!function && (library = library->l_next)) function = function_in(library, name);
  return function;
}

const char *own_path(void) {
  const struct link_map *library = own_library();
  return library ? library->l_name : NULL;
}

// The loader opens these itself, unseen. The system's are not worth the time.
void note_libraries(void) {
  note_path(AT_FDCWD, "/proc/self/exe", READ, 0);
  for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
    const char *name = library->l_name;
    if (library->l_ld != _DYNAMIC && find(name, "/") && !after(name, "/lib") && !after(name, "/usr/lib"))
      note_path(AT_FDCWD, name, READ, 0);
  }
}
