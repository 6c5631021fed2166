#include "agent/courier/name_constraints.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <mbedtls/oid.h>
#include <stdio.h>

#include "agent/courier/url.h"
#include "common/cursor.h"

enum {
    TAG_SEQUENCE = MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SEQUENCE,
    TAG_PERMITTED = MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_ASN1_CONSTRUCTED | 0,
    TAG_EXCLUDED = MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_ASN1_CONSTRUCTED | 1,
    /* A directory name is a sequence of sets of sequences of a type and a value. */
    DIRECTORY_PART_DEPTH = 2,
};

/* A GeneralName. */
struct name {
    unsigned form; /* an MBEDTLS_X509_SAN_ */
    struct cursor value;
};

/* What a list of subtrees says about a name. */
struct finding {
    bool has_its_form;
    bool covers_it;
    bool unreadable;
};

/* Takes the next DER element, and returns its contents. If it is not whole, both cursors have failed. */
static struct cursor take_element(struct cursor *cursor, uint8_t *tag)
{
    *tag = cursor_u8(cursor);
    unsigned char *contents = (unsigned char *)cursor->at;
    size_t size;
    if (cursor->failed || mbedtls_asn1_get_len(&contents, cursor->at + cursor->left, &size) != 0) {
        *cursor = (struct cursor){.failed = true};
        return *cursor;
    }
    cursor_take(cursor, (size_t)(contents - cursor->at) + size);
    return cursor_over(contents, size);
}

static struct cursor take_tagged(struct cursor *cursor, uint8_t wanted)
{
    uint8_t tag;
    struct cursor contents = take_element(cursor, &tag);
    if (tag == wanted)
        return contents;
    *cursor = (struct cursor){.failed = true};
    return *cursor;
}

/* Empty if another element is next. */
static struct cursor take_optional(struct cursor *cursor, uint8_t wanted)
{
    return cursor->left && *cursor->at == wanted ? take_tagged(cursor, wanted) : (struct cursor){0};
}

static bool has_bytes(struct cursor cursor, const char *bytes, size_t size)
{
    return cursor.left == size && memcmp(cursor.at, bytes, size) == 0;
}

static bool same_letters(struct cursor a, struct cursor b)
{
    bool same = a.left == b.left;
    while (same && a.left)
        same = tolower(cursor_u8(&a)) == tolower(cursor_u8(&b));
    return same;
}

/* A base covers itself and what has more labels on its left. With a leading dot, it covers only the latter.
 */
static bool domain_covers(struct cursor base, struct cursor name)
{
    if (!base.left || base.left > name.left)
        return !base.left;
    size_t extra = name.left - base.left;
    const uint8_t *labels = cursor_take(&name, extra);
    return same_letters(base, name) && (!extra || *base.at == '.' || labels[extra - 1] == '.');
}

/* The base is an address and then its mask. */
static bool network_covers(struct cursor base, struct cursor address)
{
    bool covers = base.left == 2 * address.left;
    for (size_t i = 0; covers && i < address.left; i++)
        covers = !((base.at[i] ^ address.at[i]) & base.at[address.left + i]);
    return covers;
}

/* Takes an element off each. Neither case nor the type of a string makes a difference. */
static bool take_same_part(struct cursor *a, struct cursor *b, unsigned depth)
{
    uint8_t tag;
    struct cursor in_a = take_element(a, &tag);
    struct cursor in_b = take_element(b, &tag);
    if (in_a.failed || in_b.failed)
        return false;
    if (!depth && tag == MBEDTLS_ASN1_OID)
        return has_bytes(in_a, (const char *)in_b.at, in_b.left);
    if (!depth)
        return same_letters(in_a, in_b);
    bool same = true;
    while (same && (in_a.left || in_b.left))
        same = take_same_part(&in_a, &in_b, depth - 1);
    return same;
}

/* A base covers the names that start with its parts. */
static bool directory_covers(struct cursor base, struct cursor name)
{
    struct cursor base_parts = take_tagged(&base, TAG_SEQUENCE);
    struct cursor parts = take_tagged(&name, TAG_SEQUENCE);
    bool covers = !base.failed;
    while (covers && base_parts.left)
        covers = take_same_part(&base_parts, &parts, DIRECTORY_PART_DEPTH);
    return covers;
}

static bool is_enforced(unsigned form)
{
    return form == MBEDTLS_X509_SAN_DNS_NAME || form == MBEDTLS_X509_SAN_IP_ADDRESS ||
           form == MBEDTLS_X509_SAN_DIRECTORY_NAME;
}

static bool base_covers(struct cursor base, struct name name)
{
    if (name.form == MBEDTLS_X509_SAN_DNS_NAME)
        return domain_covers(base, name.value);
    if (name.form == MBEDTLS_X509_SAN_IP_ADDRESS)
        return network_covers(base, name.value);
    return name.form == MBEDTLS_X509_SAN_DIRECTORY_NAME && directory_covers(base, name.value);
}

static struct finding search_subtrees(struct cursor subtrees, struct name name)
{
    struct finding finding = {0};
    while (subtrees.left && !finding.unreadable) {
        uint8_t tag;
        struct cursor subtree = take_tagged(&subtrees, TAG_SEQUENCE);
        struct cursor base = take_element(&subtree, &tag);
        unsigned form = tag & MBEDTLS_ASN1_TAG_VALUE_MASK;
        /* The standard allows no maximum, and no minimum but 0. */
        bool has_limits = subtree.left && !has_bytes(subtree, "\x80\x01\x00", 3);
        bool lacks_mask = form == MBEDTLS_X509_SAN_IP_ADDRESS && base.left != 8 && base.left != 32;
        finding.unreadable = base.failed || has_limits || lacks_mask ||
                             (tag & MBEDTLS_ASN1_TAG_CLASS_MASK) != MBEDTLS_ASN1_CONTEXT_SPECIFIC;
        if (form == name.form && !finding.unreadable) {
            finding.has_its_form = true;
            finding.covers_it |= base_covers(base, name);
        }
    }
    return finding;
}

static enum name_verdict judge_by_extension(struct cursor value, bool critical, struct name name)
{
    struct cursor lists = take_tagged(&value, TAG_SEQUENCE);
    struct finding permitted = search_subtrees(take_optional(&lists, TAG_PERMITTED), name);
    struct finding excluded = search_subtrees(take_optional(&lists, TAG_EXCLUDED), name);
    if (lists.failed || lists.left || value.left || permitted.unreadable || excluded.unreadable)
        return NAME_CONSTRAINTS_UNREADABLE;
    if (!is_enforced(name.form))
        return critical && (permitted.has_its_form || excluded.has_its_form) ? NAME_UNCHECKED : NAME_ALLOWED;
    if (excluded.covers_it)
        return NAME_EXCLUDED;
    return permitted.has_its_form && !permitted.covers_it ? NAME_NOT_PERMITTED : NAME_ALLOWED;
}

/* The library keeps the extensions' bytes, but not where each lies. */
static enum name_verdict judge(const mbedtls_x509_crt *authority, struct name name)
{
    if (!authority->v3_ext.len)
        return NAME_ALLOWED;
    struct cursor whole = cursor_over(authority->v3_ext.p, authority->v3_ext.len);
    struct cursor extensions = take_tagged(&whole, TAG_SEQUENCE);
    enum name_verdict verdict = NAME_ALLOWED;
    while (extensions.left && verdict == NAME_ALLOWED) {
        struct cursor extension = take_tagged(&extensions, TAG_SEQUENCE);
        struct cursor oid = take_tagged(&extension, MBEDTLS_ASN1_OID);
        struct cursor critical = take_optional(&extension, MBEDTLS_ASN1_BOOLEAN);
        struct cursor value = take_tagged(&extension, MBEDTLS_ASN1_OCTET_STRING);
        if (has_bytes(oid, MBEDTLS_OID_NAME_CONSTRAINTS, MBEDTLS_OID_SIZE(MBEDTLS_OID_NAME_CONSTRAINTS)))
            verdict = judge_by_extension(value, cursor_u8(&critical), name);
    }
    return extensions.failed ? NAME_CONSTRAINTS_UNREADABLE : verdict;
}

static void write_common_name(char *text, size_t capacity, const mbedtls_x509_crt *certificate)
{
    text[0] = '\0';
    for (const mbedtls_x509_name *part = &certificate->subject; part; part = part->next)
        if (MBEDTLS_OID_CMP(MBEDTLS_OID_AT_CN, &part->oid) == 0)
            snprintf(text, capacity, "%.*s", (int)part->val.len, (const char *)part->val.p);
}

static void write_name(char *text, size_t capacity, struct name name)
{
    struct cursor value = name.value;
    bool is_text = name.form == MBEDTLS_X509_SAN_DNS_NAME || name.form == MBEDTLS_X509_SAN_RFC822_NAME ||
                   name.form == MBEDTLS_X509_SAN_UNIFORM_RESOURCE_IDENTIFIER;
    if (is_text)
        snprintf(text, capacity, "the name %.*s", (int)value.left, (const char *)value.at);
    else if (name.form == MBEDTLS_X509_SAN_IP_ADDRESS && (value.left == 4 || value.left == 16))
        inet_ntop(value.left == 4 ? AF_INET : AF_INET6, value.at, text, (socklen_t)capacity);
    else if (name.form == MBEDTLS_X509_SAN_DIRECTORY_NAME)
        snprintf(text, capacity, "a subject or directory name");
    else
        snprintf(text, capacity, "a name of type %u", name.form);
}

static bool allows(const mbedtls_x509_crt *authority, struct name name, struct name_breach *breach)
{
    enum name_verdict verdict = judge(authority, name);
    if (verdict == NAME_ALLOWED)
        return true;
    breach->verdict = verdict;
    write_name(breach->name, sizeof(breach->name), name);
    write_common_name(breach->authority, sizeof(breach->authority), authority);
    return false;
}

/* A certificate can be for a host that is none of its alternative names as they stand: by a wildcard, by its
 * common name, or by an address that is written as a DNS name. */
static bool allows_host(const mbedtls_x509_crt *authority, const char *host, struct name_breach *breach)
{
    char undotted[sizeof(((struct url *)0)->host)];
    size_t length = strlen(host);
    snprintf(undotted, sizeof(undotted), "%.*s", (int)length - (length && host[length - 1] == '.'), host);
    uint8_t address[16];
    size_t size = url_address(undotted, address);
    struct name name = {MBEDTLS_X509_SAN_DNS_NAME, cursor_over(undotted, strlen(undotted))};
    if (size)
        name = (struct name){MBEDTLS_X509_SAN_IP_ADDRESS, cursor_over(address, size)};
    return allows(authority, name, breach);
}

bool name_constraints_allow(const mbedtls_x509_crt *authority, const mbedtls_x509_crt *certificate,
                            const char *host, struct name_breach *breach)
{
    const mbedtls_x509_sequence *first =
        certificate->subject_alt_names.buf.p ? &certificate->subject_alt_names : NULL;
    struct name subject = {MBEDTLS_X509_SAN_DIRECTORY_NAME,
                           cursor_over(certificate->subject_raw.p, certificate->subject_raw.len)};
    bool has_subject = certificate->subject.oid.p;
    for (const mbedtls_x509_sequence *at = first; at; at = at->next) {
        struct name name = {at->buf.tag & MBEDTLS_ASN1_TAG_VALUE_MASK, cursor_over(at->buf.p, at->buf.len)};
        if (!allows(authority, name, breach))
            return false;
    }
    return (!has_subject || allows(authority, subject, breach)) &&
           (!host || allows_host(authority, host, breach));
}

void name_constraints_explain(const struct name_breach *breach, struct error *error)
{
    static const char *const reasons[] = {
        [NAME_NOT_PERMITTED] = "do not permit",
        [NAME_EXCLUDED] = "exclude",
        [NAME_UNCHECKED] = "limit in a way that the agent cannot check",
    };
    if (breach->verdict == NAME_CONSTRAINTS_UNREADABLE)
        error_write(
            error, "the name constraints of its authority \"%s\" are malformed. Issue that certificate again",
            breach->authority);
    else
        error_write(
            error,
            "a certificate in its chain is for %s, which the name constraints of \"%s\" %s. Issue one "
            "without that, or from another authority",
            breach->name, breach->authority, reasons[breach->verdict]);
}
