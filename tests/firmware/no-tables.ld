/* The compiler's own start files and libgcc bring a few unwind tables, whatever the flags. */
SECTIONS
{
    /DISCARD/ : { *(.eh_frame .ARM.exidx* .ARM.extab*) }
}
INSERT BEFORE .text;
