/* Hand-written functions without sizes. `private` is the kind of neighbour that stripping leaves unnamed. */
#ifdef __aarch64__
#define COUNT_DOWN(label) subs x0, x0, #1; b.ne label
#define IF_ZERO(label) cbz x0, label
#define JUMP b
#define CALL bl
#else
#define COUNT_DOWN(label) dec %rdi; jnz label
#define IF_ZERO(label) test %rdi, %rdi; jz label
#define JUMP jmp
#define CALL call
#endif
#define PUBLIC(name) .globl name; .type name, %function; name:
#define PRIVATE(name) .type name, %function; name: COUNT_DOWN(name); ret; .size name, . - name

    .text
/* It is entered at the bottom of its loop, and goes on after its first return. */
PUBLIC(copy)
    JUMP 2f
1:  COUNT_DOWN(3f)
2:  COUNT_DOWN(1b)
    ret
    .p2align 4
3:  COUNT_DOWN(3b)
    ret
PRIVATE(private_1)

/* Its tail call leads over another function. */
PUBLIC(move)
    IF_ZERO(private_3)
    ret
PRIVATE(private_2)
PRIVATE(private_3)

PUBLIC(give_up)
    CALL private_1
PRIVATE(private_4)

PUBLIC(sized)
    COUNT_DOWN(label)
.globl label
label:
    COUNT_DOWN(label)
    ret
    .size sized, . - sized

    .section .note.GNU-stack, "", %progbits
