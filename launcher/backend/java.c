/*
 * Has Java trust the run's authority. It reads no PEM and no variable for roots, but one store in
 * its own folder. Where a mount can do it, each such store is covered by a copy with the authority
 * added. Otherwise JAVA_TOOL_OPTIONS names a copy, at the price of a line from every JVM.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/backend/setup.h"
#include "policy/base/naming.h"
#include "policy/base/storage.h"
#include "policy/net/keystore.h"

enum {
    STORE_MAX = 16 << 20
};

#define OPTIONS_VARIABLE "JAVA_TOOL_OPTIONS"
#define STORE_OPTION "-Djavax.net.ssl.trustStore"

/* Only a store that the command could read anyway is copied, wherever links lead. */
static bool note_store(const struct setup *setup, const char *path, struct list *stores)
{
    char real[PATH_MAX];

    if (realpath(path, real) == NULL || !view_allows(setup->view, real, false))
        return false;
    if (!list_has(stores, real))
        list_add(stores, slice_of(real));
    return true;
}

static bool note_jdk(const struct setup *setup, const char *home, struct list *stores)
{
    /* In the order that Java looks. A JDK 8 has its runtime in a folder of its own. */
    static const char *const names[] = {"lib/security/jssecacerts", "lib/security/cacerts",
                                        "jre/lib/security/jssecacerts", "jre/lib/security/cacerts"};
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (path_join(path, home, names[i]) && note_store(setup, path, stores))
            return true;
    return false;
}

/* False for a `java` that is not in a JDK, such as a version manager's script, or for none. */
static bool note_jdk_on_path(const struct setup *setup, struct list *stores)
{
    const char *folders = list_variable(&setup->environment, "PATH");
    char folder[PATH_MAX];
    char path[PATH_MAX];

    for (struct slice rest = slice_of(folders != NULL ? folders : ""), each; rest.length > 0;) {
        (void)slice_cut(&rest, naming_list_separator, &each);
        if (slice_copy(each, folder, sizeof(folder)) && path_join(path, folder, "java") &&
            access(path, X_OK) == 0)
            return realpath(path, folder) != NULL && path_up(folder) && path_up(folder) &&
                   note_jdk(setup, folder, stores);
    }
    return false;
}

/* The user's own store takes the place of every JDK's. Of several options the last counts. */
static bool find_named_store(const struct setup *setup, char path[PATH_MAX])
{
    const char *options = list_variable(&setup->environment, OPTIONS_VARIABLE);
    bool is_named = false;

    for (struct slice rest = slice_of(options != NULL ? options : ""), word; rest.length > 0;) {
        (void)slice_cut(&rest, ' ', &word);
        if (slice_starts(word, STORE_OPTION "="))
            is_named = slice_copy(slice_skip(word, strlen(STORE_OPTION "=")), path, PATH_MAX);
    }
    return is_named;
}

static bool add_store(const struct setup *setup, const char *path, struct keystore *store)
{
    AUTO_WIPE struct buffer content = {0};
    struct fault ignored;

    if (storage_read(path, STORE_MAX, &content, &ignored) &&
        keystore_add_store(store, buffer_slice(&content)))
        return true;
    list_printf(setup->request.notices,
                "Java will not trust inspected hosts: postern cannot read its store %s, as it "
                "reads only JKS, and PKCS #12 with no password",
                path);
    return false;
}

static void keep_copy(struct setup *setup, const char *covers, const struct keystore *store)
{
    struct java_store *copy = &setup->java_stores[setup->java_store_count++];

    (void)slice_copy(slice_of(covers), copy->covers, sizeof(copy->covers));
    keystore_write(store, &copy->content);
}

static bool can_cover(const struct setup *setup, const struct list *stores)
{
    for (size_t i = 0; i < stores->count; i++) {
        const struct entry *entry = view_find(setup->view, stores->at[i]);
        if (entry->access != ACCESS_READ || entry->source != NULL)
            return false;
    }
    return setup->request.mounted_at != NULL;
}

static void cover_each(struct setup *setup, const struct list *stores)
{
    for (size_t i = 0; i < stores->count && i < SETUP_JAVA_STORES_MAX; i++) {
        AUTO_KEYSTORE struct keystore store = {0};

        if (!add_store(setup, stores->at[i], &store))
            continue;
        keystore_add_pem(&store, setup->request.authority);
        keep_copy(setup, stores->at[i], &store);
    }
}

/* `pem` has the authority. A store that cannot be read stays in use, so that none of it is lost. */
static void name_one_for_all(struct setup *setup, const struct list *stores, struct slice pem)
{
    AUTO_KEYSTORE struct keystore store = {0};

    for (size_t i = 0; i < stores->count; i++)
        if (!add_store(setup, stores->at[i], &store))
            return;
    keystore_add_pem(&store, pem);
    keep_copy(setup, "", &store);
}

bool java_prepare(struct setup *setup, struct fault *fault)
{
    /* The JDKs of Debian and of Fedora all link to these. */
    static const char *const of_system[] = {"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"};
    const char *home = list_variable(&setup->environment, "JAVA_HOME");
    AUTO_LIST struct list stores = {0};
    char named[PATH_MAX];

    if (setup->request.authority.length == 0)
        return true;
    if (find_named_store(setup, named) && note_store(setup, named, &stores)) {
        name_one_for_all(setup, &stores, setup->request.authority);
    } else {
        bool is_known = note_jdk_on_path(setup, &stores);
        is_known |= home != NULL && note_jdk(setup, home, &stores);
        for (size_t i = 0; i < COUNT_OF(of_system); i++)
            (void)note_store(setup, of_system[i], &stores);
        if (is_known && can_cover(setup, &stores))
            cover_each(setup, &stores);
        else /* a JDK that was not found is taken to trust what the system does */
            name_one_for_all(setup, &stores,
                             is_known ? setup->request.authority : buffer_slice(&setup->bundle));
    }
    for (size_t i = 0; i < setup->java_store_count; i++)
        stores.failed |= setup->java_stores[i].content.failed;
    return !stores.failed || fault_memory(fault);
}

void java_store_name(size_t index, char name[SETUP_JAVA_NAME_SIZE])
{
    (void)snprintf(name, SETUP_JAVA_NAME_SIZE, "java-roots-%zu.jks", index);
}

void java_set_variable(struct setup *setup)
{
    const char *given = list_variable(&setup->environment, OPTIONS_VARIABLE);
    AUTO_BUFFER struct buffer options = {0};
    char name[SETUP_JAVA_NAME_SIZE];

    if (setup->java_store_count == 0 || setup->java_stores[0].covers[0] != '\0')
        return;
    java_store_name(0, name);
    buffer_printf(&options, "%s%s" STORE_OPTION "=%s/%s", given != NULL ? given : "",
                  given != NULL ? " " : "", setup->own_path, name);
    /* The user's password and type were those of the user's store. */
    if (given != NULL && strstr(given, STORE_OPTION) != NULL)
        buffer_add_text(&options,
                        " " STORE_OPTION "Password=" KEYSTORE_PASSWORD " " STORE_OPTION "Type=JKS");
    setup->environment.failed |= options.failed;
    list_set_variable(&setup->environment, OPTIONS_VARIABLE, buffer_text(&options));
}
