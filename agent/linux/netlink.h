/* Listens to rtnetlink, and asks it for lists. Messages are read into a buffer of the caller's. */
#pragma once

#include "common/cursor.h"

enum {
    NETLINK_BUFFER_BYTES = 32 * 1024 /* the most that the kernel puts in one datagram of a list */
};

typedef void netlink_visitor(void *context, uint16_t type, struct cursor payload);

/* `groups` is a set of RTMGRP bits to listen to, or 0 for a socket to ask on. -1 on failure. */
int netlink_open(uint32_t groups);

/* Visits the notifications that have come. False if some were lost. */
bool netlink_drain(int fd, uint8_t *buffer, netlink_visitor *visit, void *context);

/* False unless the list came whole and consistent. The request has at most 64 bytes. */
bool netlink_list(int fd, uint16_t type, const void *request, size_t size, uint8_t *buffer,
                  netlink_visitor *visit, void *context);

/* An attribute's content; its `at` is NULL if it is not among them. */
struct cursor netlink_attribute(struct cursor attributes, uint16_t type);

/* 0, or "", if it is not among them. */
uint32_t netlink_u32(struct cursor attributes, uint16_t type);
const char *netlink_text(struct cursor attributes, uint16_t type);
