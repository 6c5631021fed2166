/* Starts a reader and puts questions to it. A reader is a process of its own, because libdw and the demangler
 * can crash or spin on damaged input, and a mapped file can shrink. */
#pragma once

#include <sys/types.h>

#include "collector/base/buffer.h"
#include "collector/debuginfo/questions.h"

/* Zero-initialised, it is ready. It belongs to one thread at a time. */
struct reader_link {
    pid_t pid;
    int socket;
    int64_t minute_ends_ns;
    unsigned deaths; /* in that minute */
    struct buffer message;
};

/* Replaces the answer. Fails with -EBADMSG if the question ended the reader, and with -EAGAIN if there can be
 * no reader for now. */
int reader_link_ask(struct reader_link *link, const struct question *question, struct question_paths paths,
                    struct buffer *answer);
void reader_link_close(struct reader_link *link);

/* For both ends. A message's buffer starts with room for its size. */
void reader_message_begin(struct buffer *message);
bool reader_message_send(int socket, struct buffer *message);
bool reader_message_receive(int socket, struct buffer *content);
