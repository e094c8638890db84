// Linked far from the rest of its program. The kernel leaves the gap unmapped, as it does in the
// dynamic linker of older systems, and libraries may be loaded there.
__attribute__((section(".far"))) char far_away = 1;
