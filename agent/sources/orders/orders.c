#include "agent/sources/orders/orders.h"

#include "agent/linux/small_file.h"
#include "agent/sources/focus/growth.h"
#include "agent/sources/focus/ordered_event.h"
#include "agent/sources/focus/waits.h"
#include "agent/sources/samples/samples.h"
#include "common/log.h"

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    (void)arena, (void)allotment;
    *(struct orders *)state = (struct orders){.scene = scene};
}

static void tell(const struct orders *orders, uint64_t id, int state, const char *reason)
{
    struct pipeline *pipeline = orders->scene->pipeline;
    WireOrder order = WIRE_INIT(ORDER);
    WireOrderEvent event = WIRE_INIT(ORDER_EVENT);
    order.id = id;
    event.order = &order;
    event.state = state;
    event.reason = wire_text(reason);
    pipeline_take_event(pipeline, &(struct audit_event){WIRE_EVENT(ORDER), monotonic_ns(),
                                                        .subject = WIRE_SUBJECT(order, &event)});
    pipeline_seal_events(pipeline, monotonic_ns());
    if (state == WIRE_ORDER(REFUSED))
        log_warning("refused the collector's order: %s", reason);
    else
        log_info("the collector's order %s", state == WIRE_ORDER(RUNNING) ? "is running" : "has ended");
}

static const char *find_objection(const struct scene *scene, const struct order *order)
{
    if (!scene->settings->allow_orders)
        return "the agent runs without --allow-orders";
    if (!order->is_sound)
        return "the agent cannot read it; upgrade the agent";
    if (!scene->ordered && (*order->waits || *order->growth || order->event))
        return "the agent has no room for that; raise its --memory";
    if ((long)order->frequency >
        file_number("/proc/sys/kernel/perf_event_max_sample_rate", ORDER_FREQUENCY_MAX))
        return "the frequency is above the sysctl kernel.perf_event_max_sample_rate";
    if (order->frequency && order->frequency < scene->settings->frequency)
        return "the box samples faster than that already";
    return NULL;
}

/* An interval ends here, so that each profile covers just the time for which it was on. False, with all of it
 * off, if the box lacks the event. */
static bool apply(struct scene *scene, const struct order *order)
{
    static const struct order none;
    scene->seal(scene);
    bool has_event = !scene->ordered || ordered_event_set(scene->ordered, order->event);
    order = has_event ? order : &none;
    if (scene->ordered) {
        waits_order(scene->waits, order->waits);
        growth_order(scene->growth, order->growth);
    }
    if (order->frequency != scene->samples->rings.ordered_hz)
        samples_set_frequency(scene->samples, order->frequency);
    return has_event;
}

static const char *find_remark(const struct scene *scene, const struct order *order)
{
    bool finds_none = (*order->waits && !scene->waits->follower.threads.count) ||
                      (*order->growth && !scene->growth->follower.threads.count);
    return finds_none ? "no process has that name yet" : "";
}

static void end(struct orders *orders, const char *reason)
{
    if (orders->running_id)
        tell(orders, orders->running_id, WIRE_ORDER(DONE), reason);
    orders->running_id = 0;
}

static void take_latest(struct orders *orders)
{
    const struct order order = orders->latest; /* a seal may bring the next */
    const char *objection = find_objection(orders->scene, &order);
    orders->scene->pipeline->books.last_order = order.id;
    if (!objection) {
        end(orders, "a later order took its place");
        objection = apply(orders->scene, &order) ? NULL : "the box cannot sample that event";
    }
    tell(orders, order.id, objection ? WIRE_ORDER(REFUSED) : WIRE_ORDER(RUNNING),
         objection ? objection : find_remark(orders->scene, &order));
    if (objection)
        return;
    orders->running_id = order.id;
    orders->end_ns = monotonic_ns() + order.duration_ms * NS_PER_MS;
    orders->lowered_ns = orders->scene->governor->lowered_ns;
}

/* A new order may have other sources' ticks due at once. */
static int64_t tick(void *state, int64_t now_ns)
{
    struct orders *orders = state;
    struct scene *scene = orders->scene;
    if (orders->latest.id != scene->pipeline->books.last_order) {
        take_latest(orders);
        return now_ns;
    }
    if (orders->running_id && now_ns >= orders->end_ns) {
        apply(scene, &(struct order){0});
        end(orders, scene->governor->lowered_ns > orders->lowered_ns
                        ? "--cpu-limit lowered the rate for some of the time"
                        : "");
    }
    return orders->running_id ? orders->end_ns : INT64_MAX;
}

static void stop(void *state)
{
    end(state, "the agent was stopped");
}

const struct source order_source = {.allocate = allocate, .tick = tick, .stop = stop};
