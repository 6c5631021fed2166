/* Short names for the types that protoc-c generates from proto/perfmote.proto. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "proto/perfmote.pb-c.h"

typedef ProtobufCBinaryData WireBytes;
typedef Perfmote__V1__Acknowledgement WireAcknowledgement;
typedef Perfmote__V1__Batch WireBatch;
typedef Perfmote__V1__BpfEvent WireBpfEvent;
typedef Perfmote__V1__CgroupEvent WireCgroupEvent;
typedef Perfmote__V1__Clock WireClock;
typedef Perfmote__V1__CountedEvent WireCountedEvent;
typedef Perfmote__V1__CounterGroup WireCounterGroup;
typedef Perfmote__V1__DeletionEvent WireDeletionEvent;
typedef Perfmote__V1__Device WireDevice;
typedef Perfmote__V1__Drop WireDrop;
typedef Perfmote__V1__Event WireEvent;
typedef Perfmote__V1__Figures WireFigures;
typedef Perfmote__V1__Health WireHealth;
typedef Perfmote__V1__IncidentEvent WireIncidentEvent;
typedef Perfmote__V1__Label WireLabel;
typedef Perfmote__V1__Metric WireMetric;
typedef Perfmote__V1__Module WireModule;
typedef Perfmote__V1__OomEvent WireOomEvent;
typedef Perfmote__V1__OomEvent__Process WireOomProcess;
typedef Perfmote__V1__Order WireOrder;
typedef Perfmote__V1__OrderEvent WireOrderEvent;
typedef Perfmote__V1__Profile WireProfile;
typedef Perfmote__V1__ProgramPart WireProgramPart;
typedef Perfmote__V1__ProgramPart__Function WireProgramFunction;
typedef Perfmote__V1__ProgramPart__Identity WireProgramIdentity;
typedef Perfmote__V1__ProgramPart__Line WireProgramLine;
typedef Perfmote__V1__ProgramPart__Text WireProgramText;
typedef Perfmote__V1__Reading WireReading;
typedef Perfmote__V1__Series WireSeries;
typedef Perfmote__V1__Series__Point WirePoint;
typedef Perfmote__V1__StreamTotals WireStreamTotals;
typedef Perfmote__V1__SymbolChunk WireSymbolChunk;
typedef Perfmote__V1__Task WireTask;

#define WIRE_INIT(message) PERFMOTE__V1__##message##__INIT
#define WIRE_CAUSE(cause) PERFMOTE__V1__INCIDENT_EVENT__CAUSE__##cause
#define WIRE_EVENT(kind) PERFMOTE__V1__EVENT__KIND__##kind
#define WIRE_MISSING(what) PERFMOTE__V1__BPF_EVENT__MISSING__##what
#define WIRE_MODULE(kind) PERFMOTE__V1__MODULE__KIND__##kind
#define WIRE_ORDER(state) PERFMOTE__V1__ORDER_EVENT__STATE__##state
#define WIRE_RULE(rule) PERFMOTE__V1__SERIES__RULE__##rule
#define WIRE_SCOPE(scope) PERFMOTE__V1__READING__SCOPE__##scope
#define WIRE_SOURCE(source) PERFMOTE__V1__SYMBOL_SOURCE__##source
#define WIRE_STATE(state) PERFMOTE__V1__TASK__STATE__##state

#define WIRE_WAIT "wait"
#define WIRE_RETAINED "retained"

/* The frame of a weight that was counted, and not sampled. */
#define WIRE_NOT_SAMPLED "[not sampled]"

enum {
    WIRE_BOOT_ID_BYTES = 16,
    WIRE_BRANCH_EVENTS_MAX = 8,
    WIRE_BUILD_ID_MAX = 32,
    WIRE_CODE_OFFSETS_MAX = 2,
    WIRE_CPU_UNKNOWN = 65535,
    WIRE_GROUP_EVENTS_MAX = 64,
    WIRE_LOAD_UNKNOWN = 255,
    WIRE_READS_MAX = 6, /* events that samples read */
    WIRE_STACK_MAX = 1024,
    WIRE_STREAMS_MAX = 16,
    WIRE_TAG_BYTES = 8,
    WIRE_WANTED_MAX = 256, /* build ids in one acknowledgement */
};

static inline WireBytes wire_bytes(const void *data, size_t size)
{
    return (WireBytes){.len = size, .data = (uint8_t *)data};
}

/* An Event with one field, which lasts as long as the block. */
#define WIRE_SUBJECT(field, message)                                                                         \
    (&(WireEvent){PROTOBUF_C_MESSAGE_INIT(&perfmote__v1__event__descriptor), .field = (message)})

static inline WireBytes wire_text(const char *text)
{
    return wire_bytes(text, strlen(text));
}

static inline bool wire_equals(WireBytes bytes, const char *text)
{
    return bytes.len == strlen(text) && (!bytes.len || memcmp(bytes.data, text, bytes.len) == 0);
}

static inline WireBytes wire_task_process(const WireTask *task)
{
    return task->process.len ? task->process : task->comm;
}
