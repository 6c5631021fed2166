#include "collector/query/bpf_event.h"

#include "collector/base/box_text.h"
#include "collector/base/timestamp.h"

/* The kernel's enum bpf_prog_type, in bpftool's words. */
static const char *const types[] = {
    NULL,
    "socket_filter",
    "kprobe",
    "sched_cls",
    "sched_act",
    "tracepoint",
    "xdp",
    "perf_event",
    "cgroup_skb",
    "cgroup_sock",
    "lwt_in",
    "lwt_out",
    "lwt_xmit",
    "sock_ops",
    "sk_skb",
    "cgroup_device",
    "sk_msg",
    "raw_tracepoint",
    "cgroup_sock_addr",
    "lwt_seg6local",
    "lirc_mode2",
    "sk_reuseport",
    "flow_dissector",
    "cgroup_sysctl",
    "raw_tracepoint_writable",
    "cgroup_sockopt",
    "tracing",
    "struct_ops",
    "ext",
    "lsm",
    "sk_lookup",
    "syscall",
    "netfilter",
};

static const char *const missing_names[] = {"details", "lines", "process", "user", "cgroup", "load_time"};

static json_t *type_json(uint32_t type)
{
    return !type ? NULL : type < COUNT_OF(types) ? json_string(types[type]) : json_sprintf("type_%u", type);
}

static json_t *number_if(bool known, uint32_t number)
{
    return known ? json_integer(number) : NULL;
}

static json_t *load_fields(const WireBpfEvent *bpf, int64_t time_ns)
{
    bool detailed = !(bpf->missing & WIRE_MISSING(DETAILS));
    bool dated = (bpf->preexisting || bpf->reconciled) && !(bpf->missing & WIRE_MISSING(LOAD_TIME));
    return json_pack(
        "{so? so? so? so? so? so? so? ss*}", "uid", number_if(!(bpf->missing & WIRE_MISSING(USER)), bpf->uid),
        "cgroup", bpf->missing & WIRE_MISSING(CGROUP) ? NULL : box_text_json(bpf->cgroup), "translated_bytes",
        number_if(detailed, bpf->translated_bytes), "jited_bytes", number_if(detailed, bpf->jited_bytes),
        "functions", number_if(bpf->functions, bpf->functions), "lines", number_if(detailed, bpf->lines),
        "table", box_id_json(bpf->table), "loaded",
        dated ? timestamp_format(time_ns - (int64_t)bpf->loaded_ago_ns).text : NULL);
}

json_t *bpf_event_fields(const WireEvent *event, int64_t time_ns)
{
    const WireBpfEvent *bpf = event->bpf;
    json_t *missing = json_array();
    for (size_t i = 0; i < COUNT_OF(missing_names); i++)
        if (bpf->missing >> i & 1)
            json_array_append_new(missing, json_string(missing_names[i]));
    json_t *row = json_pack(
        "{so? so? so? so? so? so? sb sb so}", "id", number_if(bpf->id, bpf->id), "tag", box_id_json(bpf->tag),
        "name", bpf->name.len || bpf->type ? box_text_json(bpf->name) : NULL, "type", type_json(bpf->type),
        "pid", number_if(bpf->pid, bpf->pid), "comm", bpf->comm.len ? box_text_json(bpf->comm) : NULL,
        "preexisting", bpf->preexisting, "reconciled", bpf->reconciled, "missing", missing);
    if (event->kind == WIRE_EVENT(BPF_LOAD))
        json_object_update_new(row, load_fields(bpf, time_ns));
    if (bpf->hook.len)
        json_object_update_new(row, json_pack("{so so}", "interface", box_text_json(bpf->interface), "hook",
                                              box_text_json(bpf->hook)));
    return row;
}
