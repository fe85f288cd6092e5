#include "proxy/serve/outbound.h"

#include <stdlib.h>
#include <string.h>

static void close_one(struct outbound *outbound)
{
    LIST_REMOVE(outbound, link);
    if (!LIST_EMPTY(&outbound->pool->outbounds))
        connection_drop_extra(outbound->pool->connection);
    transport_free(outbound->transport);
    stream_free(outbound->stream);
    free(outbound->permit);
    free(outbound);
}

static const char *client_of(const struct outbound_pool *pool)
{
    const char *client = connection_client(pool->connection);

    return client != NULL ? client : "";
}

/* Whether it was opened for this client and leads where the request goes. */
static bool matches(const struct outbound *outbound, const struct request *request)
{
    return outbound->is_secure == request->is_secure &&
           outbound->permit->port == request->target.port &&
           strcmp(outbound->permit->host, request->target.host) == 0 &&
           strcmp(outbound->client, client_of(outbound->pool)) == 0;
}

static bool can_carry(const struct outbound *outbound, const struct request *request)
{
    if (outbound->is_retired || !matches(outbound, request))
        return false;
    if (outbound->transport == NULL)
        return outbound->claims == 0;
    return request->upgrade.length == 0 && !outbound->pool->needs_http1 &&
           http2_takes_requests(transport_http2(outbound->transport));
}

static enum claim claim_new(struct outbound_pool *pool, const struct request *request,
                            struct outbound **claimed)
{
    struct outbound *outbound = malloc(sizeof(*outbound));

    if (outbound == NULL)
        return CLAIM_NO_MEMORY;
    if (!LIST_EMPTY(&pool->outbounds) && !connection_count_extra(pool->connection)) {
        free(outbound);
        return CLAIM_NO_ROOM;
    }
    *outbound = (struct outbound){.pool = pool, .claims = 1, .is_secure = request->is_secure};
    (void)slice_copy(slice_of(client_of(pool)), outbound->client, sizeof(outbound->client));
    LIST_INSERT_HEAD(&pool->outbounds, outbound, link);
    *claimed = outbound;
    return CLAIM_GRANTED;
}

enum claim outbound_pool_claim(struct outbound_pool *pool, const struct request *request,
                               struct outbound **claimed)
{
    bool is_dialling = false;

    for (struct outbound *each = LIST_FIRST(&pool->outbounds), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        if (each->stream == NULL) {
            is_dialling = true;
        } else if (can_carry(each, request)) {
            each->claims++;
            *claimed = each;
            return CLAIM_GRANTED;
        } else if (each->claims == 0) {
            close_one(each);
        }
    }
    return is_dialling && !pool->dials_apart ? CLAIM_LATER : claim_new(pool, request, claimed);
}

void outbound_pool_watch(struct outbound_pool *pool)
{
    for (struct outbound *each = LIST_FIRST(&pool->outbounds), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        if (each->claims == 0 && !outbound_is_usable(each))
            close_one(each);
    }
}

void outbound_pool_retire(struct outbound_pool *pool)
{
    for (struct outbound *each = LIST_FIRST(&pool->outbounds); each != NULL;
         each = LIST_NEXT(each, link))
        each->is_retired = each->stream != NULL;
    outbound_pool_watch(pool);
}

struct stream *outbound_pool_stream(const struct outbound_pool *pool)
{
    for (struct outbound *each = LIST_FIRST(&pool->outbounds); each != NULL;
         each = LIST_NEXT(each, link))
        if (each->stream != NULL)
            return each->stream;
    return NULL;
}

void outbound_pool_close(struct outbound_pool *pool)
{
    for (struct outbound *each = LIST_FIRST(&pool->outbounds), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        close_one(each);
    }
}

bool outbound_adopt(struct outbound *outbound, const struct gate_result *dialled, bool is_http2)
{
    struct connection *connection = outbound->pool->connection;

    /* The connection's sweep starts the probes for one only. */
    if (outbound_pool_stream(outbound->pool) != NULL) {
        stream_keep_alive(outbound_pool_stream(outbound->pool));
        stream_keep_alive(dialled->stream);
    }
    outbound->stream = dialled->stream;
    outbound->permit = dialled->permit;
    outbound->wants_whole_url = dialled->wants_whole_url;
    outbound->pool->dials_apart = !is_http2;
    stream_own(outbound->stream, connection_on_ready, connection);
    if (is_http2)
        outbound->transport = transport_new(connection->worker->base, outbound->stream,
                                            HTTP2_CLIENT, connection_on_ready, connection);
    return !is_http2 || outbound->transport != NULL;
}

bool outbound_is_usable(struct outbound *outbound)
{
    if (outbound->is_retired)
        return false;
    if (outbound->transport != NULL)
        return http2_takes_requests(transport_http2(outbound->transport));
    return stream_input(outbound->stream).length == 0 &&
           stream_fill(outbound->stream) == STREAM_AGAIN;
}

void outbound_release(struct outbound *outbound, bool is_clean)
{
    if (outbound == NULL)
        return;
    outbound->is_retired |= outbound->stream == NULL || (outbound->transport == NULL && !is_clean);
    if (--outbound->claims == 0 && outbound->is_retired)
        close_one(outbound);
}
