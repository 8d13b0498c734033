"""ELF, DWARF and the text files that name addresses."""
