/* The process that opens ELF files and demangles names. It keeps the files that it used last open. */
#pragma once

#define READER_COMMAND "read-debug-files"

/* Answers the questions on standard input, which is a socket, until that closes. */
int reader_run(void);
