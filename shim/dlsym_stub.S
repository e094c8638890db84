/* dlsym, as a jump. glibc scopes RTLD_NEXT and RTLD_DEFAULT by the return address, so the function
   that answers must be entered with the caller's own. No compiler promises that for C. */

        .text
        .globl dlsym
        .type dlsym, %function
        .hidden nccltap_choose_dlsym
        .p2align 4
dlsym:
        .cfi_startproc
#if defined(__x86_64__)
        endbr64
        subq $24, %rsp
        .cfi_adjust_cfa_offset 24
        movq %rdi, 0(%rsp)
        movq %rsi, 8(%rsp)
        movq 24(%rsp), %rdx
        call nccltap_choose_dlsym
        movq 0(%rsp), %rdi
        movq 8(%rsp), %rsi
        addq $24, %rsp
        .cfi_adjust_cfa_offset -24
        jmp *%rax
#elif defined(__aarch64__)
        hint #34 /* bti c */
        stp x29, x30, [sp, #-32]!
        .cfi_def_cfa_offset 32
        .cfi_offset x29, -32
        .cfi_offset x30, -24
        mov x29, sp
        stp x0, x1, [sp, #16]
        mov x2, x30
        bl nccltap_choose_dlsym
        mov x16, x0
        ldp x0, x1, [sp, #16]
        ldp x29, x30, [sp], #32
        .cfi_restore x29
        .cfi_restore x30
        .cfi_def_cfa_offset 0
        br x16
#else
#error "nccltap runs on x86-64 and aarch64"
#endif
        .cfi_endproc
        .size dlsym, . - dlsym

        .section .note.GNU-stack, "", %progbits
