#include "common/formula.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

#define SLACK 0.02 /* of the range */

struct parser {
    const char *at;
    const struct formula_inputs *inputs;
    bool failed;
};

static bool accept(struct parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " \t");
    const char *rest = text_after(parser->at, token);
    parser->at = rest ? rest : parser->at;
    return rest;
}

static double read_sum(struct parser *parser);

static double read_value(struct parser *parser)
{
    if (accept(parser, "-"))
        return -read_value(parser);
    if (accept(parser, "cpu_seconds"))
        return parser->inputs->seconds;
    if (accept(parser, "(")) {
        double value = read_sum(parser);
        parser->failed |= !accept(parser, ")");
        return value;
    }
    bool is_operand = accept(parser, "$");
    if (!isdigit((unsigned char)*parser->at) && *parser->at != '.') {
        parser->failed = true;
        return 0;
    }
    char *end;
    double number = strtod(parser->at, &end);
    parser->failed |=
        end == parser->at || (is_operand && (number >= (double)parser->inputs->count ||
                                             memchr(parser->at, '.', (size_t)(end - parser->at))));
    parser->at = end;
    return is_operand && !parser->failed ? parser->inputs->counts[(size_t)number] : number;
}

static double read_product(struct parser *parser)
{
    for (double value = read_value(parser);;) {
        if (accept(parser, "*")) {
            value *= read_value(parser);
        } else if (accept(parser, "/")) {
            double divisor = read_value(parser);
            value = divisor == 0 ? NAN : value / divisor; /* infinity could be divided back to a number */
        } else {
            return value;
        }
    }
}

static double read_sum(struct parser *parser)
{
    for (double value = read_product(parser);;) {
        if (accept(parser, "+"))
            value += read_product(parser);
        else if (accept(parser, "-"))
            value -= read_product(parser);
        else
            return value;
    }
}

bool formula_evaluate(const char *formula, const struct formula_inputs *inputs, double *value)
{
    struct parser parser = {formula, inputs,
                            strlen(formula) >= FORMULA_BYTES}; /* which bounds the recursion */
    *value = parser.failed ? 0 : read_sum(&parser);
    return !parser.failed && !*parser.at;
}

bool formula_plausible(double value, double least, double most)
{
    double slack = (most - least) * SLACK;
    return least == most || (value >= least - slack && value <= most + slack);
}
