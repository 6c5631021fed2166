#include "agent/courier/credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <mbedtls/asn1.h>
#include <mbedtls/ssl.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/courier/certificate.h"
#include "agent/linux/small_file.h"

/* The chain goes out in one record, with a few bytes for each certificate. */
#define CHAIN_BYTES_MAX (MBEDTLS_SSL_OUT_CONTENT_LEN - 128)

struct reading {
    struct credentials *credentials;
    struct der_range *range;
    size_t usable;
    size_t unusable;
    bool overflowed;
    bool saw_unknown_extension;
};

int credentials_blinding(void *unused, unsigned char *bytes, size_t size)
{
    (void)unused;
    if (getrandom(bytes, size, GRND_NONBLOCK) == (ssize_t)size)
        return 0;
    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    bool filled = fd >= 0 && read(fd, bytes, size) == (ssize_t)size;
    file_close(&fd);
    return filled ? 0 : MBEDTLS_ERR_ECP_RANDOM_FAILED;
}

/* 0 unless the bytes start with a whole object. */
static size_t der_size(const uint8_t *der, size_t room)
{
    unsigned char *at = (unsigned char *)der;
    size_t size;
    if (mbedtls_asn1_get_tag(&at, der + room, &size, MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SEQUENCE) != 0)
        return 0;
    return (size_t)(at - der) + size;
}

size_t credentials_next(const struct credentials *credentials, struct der_range *range, const uint8_t **der)
{
    *der = credentials->der + range->start;
    size_t size = der_size(*der, range->end - range->start);
    range->start += (uint16_t)size;
    return size;
}

static void keep(struct reading *reading, const struct pem_block *block)
{
    struct credentials *credentials = reading->credentials;
    size_t size = der_size(block->der, block->size);
    reading->usable++;
    reading->overflowed |= size > sizeof(credentials->der) - credentials->used;
    if (reading->overflowed)
        return;
    memcpy(credentials->der + credentials->used, block->der, size);
    reading->range->end = credentials->used += (uint16_t)size;
}

static bool take_certificate(void *context, const struct pem_block *block)
{
    struct reading *reading = context;
    if (block->label[0] && !strstr(block->label, "CERTIFICATE"))
        return true;
    mbedtls_x509_crt certificate;
    mbedtls_x509_crt_init(&certificate);
    int code = block->damaged ? MBEDTLS_ERR_X509_INVALID_FORMAT
                              : certificate_parse(&certificate, block->der, block->size);
    reading->saw_unknown_extension |= code == CERTIFICATE_UNKNOWN_EXTENSION;
    if (code == 0)
        keep(reading, block);
    else
        reading->unusable++;
    mbedtls_x509_crt_free(&certificate);
    return !reading->overflowed;
}

static bool take_key(void *reading, const struct pem_block *block)
{
    if (block->label[0] && !strstr(block->label, "PRIVATE KEY"))
        return true;
    if (!block->damaged)
        keep(reading, block);
    return false;
}

/* Returns the open file, or a negative errno. */
static int read_file(struct reading *reading, const char *flag, const char *path, pem_visitor *take,
                     struct error *error)
{
    struct stat status;
    reading->range->start = reading->range->end = reading->credentials->used;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int result = fd < 0 || fstat(fd, &status) < 0 ? -errno
                 : S_ISREG(status.st_mode)        ? pem_walk(fd, take, reading)
                                                  : 1;
    if (result == 0)
        return fd;
    file_close(&fd);
    return error_set(error, EINVAL, "--%s: cannot read %s: %s", flag, path,
                     result > 0 ? "it is not a file" : strerror(-result));
}

static int check_pair(const struct credentials *credentials, const struct credential_files *files,
                      const char *key_path, struct error *error)
{
    mbedtls_pk_context key;
    mbedtls_x509_crt leaf;
    const uint8_t *der;
    struct der_range chain = credentials->chain;
    size_t size = credentials_next(credentials, &chain, &der);
    mbedtls_pk_init(&key);
    mbedtls_x509_crt_init(&leaf);
    int result = 0;
    if (mbedtls_pk_parse_key(&key, credentials->der + credentials->key.start,
                             credentials->key.end - credentials->key.start, NULL, 0, credentials_blinding,
                             NULL) != 0)
        result =
            error_set(error, EINVAL,
                      "--key: %s holds no private key that can be used; give an RSA or ECDSA key, in PEM "
                      "and without a passphrase",
                      key_path);
    else if (certificate_parse(&leaf, der, size) != 0 ||
             mbedtls_pk_check_pair(&leaf.pk, &key, credentials_blinding, NULL) != 0)
        result =
            error_set(error, EINVAL, "--key: %s is not the key of the first certificate in %s; give a pair",
                      key_path, files->cert);
    mbedtls_x509_crt_free(&leaf);
    mbedtls_pk_free(&key);
    return result;
}

static int load_identity(struct credentials *credentials, const struct credential_files *files,
                         struct error *error)
{
    const char *key_path = files->key[0] ? files->key : files->cert;
    struct reading key = {.credentials = credentials, .range = &credentials->key};
    struct reading chain = {.credentials = credentials, .range = &credentials->chain};
    int fd = read_file(&key, "key", key_path, take_key, error);
    if (fd >= 0) {
        close(fd);
        fd = read_file(&chain, "cert", files->cert, take_certificate, error);
    }
    if (fd < 0)
        return fd;
    close(fd);
    if (chain.saw_unknown_extension)
        return error_set(error, EINVAL, "--cert: a certificate in %s has " CERTIFICATE_UNKNOWN_EXTENSION_TEXT,
                         files->cert);
    if (!chain.usable || chain.unusable)
        return error_set(
            error, EINVAL,
            "--cert: %s holds %s; give this box's RSA or ECDSA certificate in PEM, then any intermediates",
            files->cert, chain.unusable ? "a certificate that cannot be read" : "no certificate");
    if (chain.overflowed || credentials->chain.end - credentials->chain.start > CHAIN_BYTES_MAX)
        return error_set(error, EINVAL, "--cert: the chain in %s is over %d bytes; leave its root out",
                         files->cert, CHAIN_BYTES_MAX);
    return check_pair(credentials, files, key_path, error);
}

const char *credentials_ca_path(const struct credential_files *files)
{
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem",
                                          "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"};
    for (size_t i = 0; !files->ca[0] && i < COUNT_OF(bundles); i++)
        if (access(bundles[i], F_OK) == 0)
            return bundles[i];
    return files->ca[0] ? files->ca : NULL;
}

static int load_authorities(struct credentials *credentials, const char *path, struct error *error)
{
    if (!path)
        return error_set(
            error, EINVAL,
            "this box has no CA bundle in /etc/ssl; give --ca the certificate of whoever signed the "
            "collector's");
    struct reading reading = {.credentials = credentials, .range = &credentials->authorities};
    int fd = read_file(&reading, "ca", path, take_certificate, error);
    if (fd < 0)
        return fd;
    if (reading.overflowed) {
        credentials->used = credentials->authorities.end = credentials->authorities.start;
        credentials->bundle_fd = fd;
        return 0;
    }
    close(fd);
    if (!reading.usable && reading.saw_unknown_extension)
        return error_set(error, EINVAL, "--ca: the certificate in %s has " CERTIFICATE_UNKNOWN_EXTENSION_TEXT,
                         path);
    return reading.usable
               ? 0
               : error_set(error, EINVAL,
                           "--ca: %s holds no certificate that can be read; give RSA or ECDSA ones in PEM",
                           path);
}

int credentials_load(struct credentials *credentials, const struct credential_files *files,
                     struct error *error)
{
    credentials->bundle_fd = -1;
    int result = files->cert[0] ? load_identity(credentials, files, error) : 0;
    return result < 0 ? result : load_authorities(credentials, credentials_ca_path(files), error);
}
