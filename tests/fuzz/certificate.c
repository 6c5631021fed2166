/* A certificate from a server, as the authority whose name constraints are read, and as what they judge.
 * Fuzz for 10 minutes. */
#include "agent/courier/certificate.h"

#include "agent/courier/name_constraints.h"
#include "tests/fuzz/fuzz.h"

static void judge(const mbedtls_x509_crt *certificate, const char *host)
{
    struct name_breach breach = {0};
    struct error error;
    bool allowed = name_constraints_allow(certificate, certificate, host, &breach);
    FUZZ_REQUIRE(allowed == (breach.verdict == NAME_ALLOWED));
    if (!allowed)
        name_constraints_explain(&breach, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char *const hosts[] = {NULL, "box.example.org.", "10.1.2.3", "fd00::1"};
    mbedtls_x509_crt certificate;
    mbedtls_x509_crt_init(&certificate);
    if (certificate_parse(&certificate, bytes, size) == 0)
        for (size_t i = 0; i < COUNT_OF(hosts); i++)
            judge(&certificate, hosts[i]);
    mbedtls_x509_crt_free(&certificate);
    return 0;
}
