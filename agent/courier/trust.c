#include "agent/courier/trust.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timex.h>

#include "agent/courier/certificate.h"
#include "common/clock.h"
#include "common/text.h"

enum {
    CANDIDATES_MAX = 3,
    /* A clock that is less than this behind the known time has been set, if badly. */
    SLACK_S = 86400,
};

struct search {
    struct trust *trust;
    const mbedtls_x509_crt *child;
    mbedtls_x509_crt *found;
    size_t count;
    bool wants_expired;
    bool saw_expired;
    bool out_of_memory;
};

struct date_text {
    char text[40];
};

static int64_t date_of(const mbedtls_x509_time *time)
{
    return ((time->year * INT64_C(100) + time->mon) * 100 + time->day) * 1000000 +
           (time->hour * INT64_C(100) + time->min) * 100 + time->sec;
}

static struct date_text date_text(int64_t date)
{
    struct date_text made;
    int day = (int)(date / 1000000);
    int minute = (int)(date / 100 % 10000);
    snprintf(made.text, sizeof(made.text), "%d-%02d-%02d %02d:%02d UTC", day / 10000, day / 100 % 100,
             day % 100, minute / 100, minute % 100);
    return made;
}

/* A code is the sum of a high-level one and a low-level one. Any failure of find_authorities becomes the
 * last. */
bool trust_is_out_of_memory(int code)
{
    int high = -(-code & 0x7f80);
    int low = -(-code & 0x7f);
    return code < 0 && (low == MBEDTLS_ERR_MPI_ALLOC_FAILED || low == MBEDTLS_ERR_ASN1_ALLOC_FAILED ||
                        high == MBEDTLS_ERR_SSL_ALLOC_FAILED || high == MBEDTLS_ERR_X509_ALLOC_FAILED ||
                        high == MBEDTLS_ERR_PK_ALLOC_FAILED || high == MBEDTLS_ERR_ECP_ALLOC_FAILED ||
                        high == MBEDTLS_ERR_X509_FATAL_ERROR);
}

static bool same_bytes(const mbedtls_x509_buf *a, const mbedtls_x509_buf *b)
{
    return a->len == b->len && memcmp(a->p, b->p, a->len) == 0;
}

static void consider(struct search *search, const uint8_t *der, size_t size)
{
    const mbedtls_x509_buf *issuer = &search->child->issuer_raw;
    if (search->count == CANDIDATES_MAX || !memmem(der, size, issuer->p, issuer->len))
        return;
    mbedtls_x509_crt candidate;
    mbedtls_x509_crt_init(&candidate);
    int code = certificate_parse(&candidate, der, size);
    if (code == 0 && same_bytes(&candidate.subject_raw, issuer)) {
        bool expired = date_of(&candidate.valid_to) < search->trust->now;
        search->saw_expired |= expired;
        if (same_bytes(&candidate.raw, &search->child->raw))
            search->trust->pinned = search->child;
        if (expired == search->wants_expired &&
            (code = certificate_parse_copy(search->found, der, size)) == 0)
            search->count++;
    }
    search->trust->saw_unknown_extension |= code == CERTIFICATE_UNKNOWN_EXTENSION;
    search->out_of_memory |= trust_is_out_of_memory(code);
    mbedtls_x509_crt_free(&candidate);
}

static bool consider_block(void *search, const struct pem_block *block)
{
    if (!block->damaged)
        consider(search, block->der, block->size);
    return true;
}

static void search_authorities(struct search *search)
{
    const struct credentials *credentials = &search->trust->route->credentials;
    struct der_range range = credentials->authorities;
    const uint8_t *der;
    for (size_t size; (size = credentials_next(credentials, &range, &der));)
        consider(search, der, size);
    if (credentials->bundle_fd >= 0)
        pem_walk(credentials->bundle_fd, consider_block, search);
}

/* Only the authorities that could have signed the child are ever in memory: a system's bundle, parsed, would
 * be half a megabyte. An expired one is offered only if it has no successor, so that the refusal names the
 * date. */
static int find_authorities(void *trust, const mbedtls_x509_crt *child, mbedtls_x509_crt **candidates)
{
    struct search search = {.trust = trust, .child = child, .found = calloc(1, sizeof(*search.found))};
    *candidates = search.found;
    if (!search.found)
        return MBEDTLS_ERR_X509_ALLOC_FAILED;
    search_authorities(&search);
    search.wants_expired = !search.count && search.saw_expired;
    if (search.wants_expired)
        search_authorities(&search);
    if (!search.count) {
        mbedtls_x509_crt_free(search.found);
        free(search.found);
        *candidates = NULL;
    }
    return !search.count && search.out_of_memory ? MBEDTLS_ERR_X509_ALLOC_FAILED : 0;
}

/* A clock that was set at boot to the newest file's date, or that stood still while the box was off, can be
 * months behind and look right. Only a time daemon can vouch for it. */
static bool clock_is_right(const struct trust *trust)
{
    int state = trust->clock_unset ? TIME_ERROR : adjtimex(&(struct timex){0});
    return state >= 0 && state != TIME_ERROR;
}

/* The library goes from the root down, and keeps the whole chain until it has done. */
static bool obeys_authorities(struct trust *trust, const mbedtls_x509_crt *certificate, int depth)
{
    /* An authority's certificate for a new key of its own is exempt, as is one that is trusted for itself. */
    bool exempt = depth ? same_bytes(&certificate->issuer_raw, &certificate->subject_raw)
                        : certificate == trust->pinned;
    const char *host = depth ? NULL : trust->route->collector.host;
    bool obeys = true;
    for (size_t i = 0; i < trust->authority_count && obeys && !exempt; i++)
        obeys = name_constraints_allow(trust->authorities[i], certificate, host, &trust->breach);
    if (!depth)
        trust->authority_count = 0;
    else if (trust->authority_count < COUNT_OF(trust->authorities))
        trust->authorities[trust->authority_count++] = certificate;
    return obeys;
}

static int judge(void *context, mbedtls_x509_crt *certificate, int depth, uint32_t *flags)
{
    struct trust *trust = context;
    if (depth == 0 && certificate == trust->pinned)
        *flags &= ~(uint32_t)MBEDTLS_X509_BADCERT_NOT_TRUSTED;
    if (!obeys_authorities(trust, certificate, depth))
        *flags |= MBEDTLS_X509_BADCERT_OTHER;
    if (trust->now > date_of(&certificate->valid_to)) {
        *flags |= MBEDTLS_X509_BADCERT_EXPIRED;
        trust->offending = date_of(&certificate->valid_to);
    } else if (trust->now < date_of(&certificate->valid_from) && clock_is_right(trust)) {
        *flags |= MBEDTLS_X509_BADCERT_FUTURE;
        trust->offending = date_of(&certificate->valid_from);
    }
    return 0;
}

void trust_begin(struct trust *trust, const struct route *route, mbedtls_ssl_config *config)
{
    time_t clock_s = clock_ns(CLOCK_REALTIME) / NS_PER_S;
    time_t known_s = route->known.wall_s + clock_ns(CLOCK_BOOTTIME) / NS_PER_S - route->known.boot_s;
    *trust = (struct trust){.route = route, .clock_unset = clock_s < known_s - SLACK_S};
    struct tm now = {0};
    gmtime_r(trust->clock_unset ? &known_s : &clock_s, &now);
    trust->now = date_of(&(mbedtls_x509_time){now.tm_year + 1900, now.tm_mon + 1, now.tm_mday, now.tm_hour,
                                              now.tm_min, now.tm_sec});
    mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_cb(config, find_authorities, trust);
    mbedtls_ssl_conf_verify(config, judge, trust);
}

/* Without the present time, so that the log does not take each attempt for a new trouble. */
void trust_explain(const struct trust *trust, uint32_t flags, struct error *error)
{
    struct date_text date = date_text(trust->offending);
    if (flags & MBEDTLS_X509_BADCERT_NOT_TRUSTED && trust->saw_unknown_extension)
        error_write(error, "its authority's certificate has " CERTIFICATE_UNKNOWN_EXTENSION_TEXT);
    else if (flags & MBEDTLS_X509_BADCERT_NOT_TRUSTED)
        error_write(error,
                    "its certificate is not signed by an authority that this box trusts. Give --ca that "
                    "authority's certificate, and have the server send its intermediates");
    else if (flags & MBEDTLS_X509_BADCERT_CN_MISMATCH)
        error_write(
            error, "its certificate is not for %s. Put a name or address from the certificate in --collector",
            trust->route->collector.host);
    else if (flags & MBEDTLS_X509_BADCERT_OTHER)
        name_constraints_explain(&trust->breach, error);
    else if (flags & MBEDTLS_X509_BADCERT_EXPIRED && trust->clock_unset)
        error_write(error,
                    "a certificate in its chain expired on %s, going by the date of %s, as this box's clock "
                    "is behind that. Renew the certificate, or correct that file's date",
                    date.text, trust->route->known.source);
    else if (flags & MBEDTLS_X509_BADCERT_EXPIRED)
        error_write(error, "a certificate in its chain expired on %s. Renew it, or correct this box's clock",
                    date.text);
    else if (flags & MBEDTLS_X509_BADCERT_FUTURE)
        error_write(error,
                    "a certificate in its chain is not valid before %s. Correct the clock of whoever issued "
                    "it, or this box's time server",
                    date.text);
    else
        error_write(
            error,
            "its certificate is too weak, or not meant for a server (flags %#x). Issue one with SHA-256, and "
            "ECDSA or RSA of 2048 bits or more",
            flags);
}
