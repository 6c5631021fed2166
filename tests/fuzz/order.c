/* The order in a collector's answer, which the sampler reads with all its privileges. */
#include "common/order.h"
#include "tests/fuzz/fuzz.h"

static void check(const WireOrder *wire)
{
    const struct order order = order_read(wire);
    FUZZ_REQUIRE(order.id == wire->id && order.event < ORDER_EVENTS &&
                 order.frequency <= ORDER_FREQUENCY_MAX);
    FUZZ_REQUIRE(order.duration_ms <= ORDER_DURATION_MS_MAX && order.is_sound == (order.duration_ms > 0));
    FUZZ_REQUIRE(memchr(order.waits, 0, sizeof(order.waits)) &&
                 memchr(order.growth, 0, sizeof(order.growth)));
    const WireOrder again = order_write(&order);
    FUZZ_REQUIRE(!order.is_sound || protobuf_c_message_get_packed_size(&again.base) ==
                                        protobuf_c_message_get_packed_size(&wire->base));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    WireAcknowledgement *answer = perfmote__v1__acknowledgement__unpack(NULL, size, bytes);
    if (answer && answer->order)
        check(answer->order);
    if (answer)
        perfmote__v1__acknowledgement__free_unpacked(answer, NULL);
    return 0;
}
