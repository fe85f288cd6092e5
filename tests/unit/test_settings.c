#include "tests/unit/unit.h"

#include "policy/files/settings.h"

TEST(only_listed_settings_are_copied)
{
    static const char *const cases[][3] = {
        {".npmrc",
         "\xef\xbb\xbfignore-scripts = true ; was SECRET\r\n//a.test/:_authToken=SECRET\r\n"
         "# _auth=SECRET\r\ncafile=C:\\\r\n_auth=SECRET\romit[]=dev\n[x]\nfund=SECRET",
         "ignore-scripts = true \ncafile=C:\\\nomit[]=dev\n"},
        {".yarnrc", "\"--install.ignore-scripts\" true\n\"//a.test/:_authToken\" SECRET\n",
         "\"--install.ignore-scripts\" true\n"},
        {".yarnrc.yml",
         "---\nnpmRegistries:\n  a:\n    enableScripts: SECRET\nenableScripts: false # SECRET\n"
         "npmPreapprovedPackages:\n- a\n\n  # SECRET\n- b\nnpmAuthToken: SECRET\n",
         "enableScripts: false \nnpmPreapprovedPackages:\n- a\n- b\n"},
        {".config/pip/pip.conf",
         "[global]\nindex-url = https://a:SECRET@b\n  pre\n[install]\n  only_binary: a,\n    b\n"
         "  proxy = SECRET\n",
         "[install]\n  only_binary: a,\n    b\n"},
        {".cargo/config.toml",
         "net.offline = true\nregistry = { token = 'SECRET' }\n[env]\nA = \"\"\"\n[term]\nb = "
         "SECRET\n"
         "\"\"\"\n[target.'cfg(unix)']#SECRET\nrustflags = [ # SECRET\n \"#]\\\"\",\n]\n"
         "[alias]\np = 'publish --token SECRET'\nb = 'build'\n",
         "net.offline = true\n[target.'cfg(unix)']\nrustflags = [ \n \"#]\\\"\",\n]\n"
         "[alias]\nb = 'build'\n"},
        {".cargo/config.toml", "[build]\nrustflags = [\n[env]\nA = 'SECRET'\n", ""},
        {".config/go/env", "GOPRIVATE=*.a.test\nGOPROXY=https://SECRET@a.test\nGOAUTH=SECRET\n",
         "GOPRIVATE=*.a.test\n"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer out = {0};
        settings_filter(settings_find(cases[i][0]), slice_of(cases[i][1]), &out);
        assert_string_equal(buffer_text(&out), cases[i][2]);
    }
}

TEST(a_merge_keeps_what_the_sandbox_added)
{
    /* The file, the sandbox's copy, what was wanted before and now, and the result. */
    static const char *const cases[][5] = {
        {".npmrc", "ignore_scripts=false\n//a/:_authToken=t\nfund=false\naudit=false",
         "fund=false\n", "ignore-scripts=true\n",
         "ignore-scripts=true\n//a/:_authToken=t\naudit=false\n"},
        {".cargo/config.toml", "[net]\noffline = false\nretry = 9\n[[a]]\nb = 1\n[[a]]\nb = 2\n",
         "", "build.jobs = 1\n[term]\nquiet = true\n[net]\noffline = true\n",
         ("build.jobs = 1\n[net]\noffline = true\nretry = 9\n[[a]]\nb = 1\n[[a]]\nb = 2\n"
          "[term]\nquiet = true\n")},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct settings_file *file = settings_find(cases[i][0]);
        const struct slice wanted = slice_of(cases[i][3]);
        AUTO_BUFFER struct buffer once = {0};
        AUTO_BUFFER struct buffer twice = {0};
        settings_merge(file, slice_of(cases[i][1]), slice_of(cases[i][2]), wanted, &once);
        assert_string_equal(buffer_text(&once), cases[i][4]);
        settings_merge(file, buffer_slice(&once), wanted, wanted, &twice);
        assert_string_equal(buffer_text(&twice), cases[i][4]);
    }
}

TEST(variables_pass_by_the_same_keys)
{
    static const char *const passed[] = {"npm_config_ignore_scripts",
                                         "NPM_CONFIG_IGNORE_SCRIPTS",
                                         "pnpm_config_minimum_release_age",
                                         "YARN_ENABLE_SCRIPTS",
                                         "PIP_REQUIRE_VIRTUALENV",
                                         "UV_EXCLUDE_NEWER",
                                         "CARGO_NET_OFFLINE",
                                         "GOPRIVATE",
                                         "BUNDLE_FROZEN"};
    static const char *const dropped[] = {"npm_config__auth",
                                          "NPM_TOKEN",
                                          "YARN_NPM_AUTH_TOKEN",
                                          "PIP_INDEX_URL",
                                          "UV_PUBLISH_TOKEN",
                                          "CARGO_REGISTRY_TOKEN",
                                          "CARGO_REGISTRIES_A_TOKEN",
                                          "CARGO_TARGET_DIR",
                                          "GOOGLE_API_KEY",
                                          "GOAUTH",
                                          "BUNDLE_GITHUB__COM",
                                          "POETRY_PYPI_TOKEN_PYPI",
                                          "CONDA_TOKEN"};

    for (size_t i = 0; i < COUNT_OF(passed); i++)
        assert_true(settings_passes_variable(passed[i], "1"));
    for (size_t i = 0; i < COUNT_OF(dropped); i++)
        assert_false(settings_passes_variable(dropped[i], "1"));
    assert_false(settings_passes_variable("GOPROXY", "https://a:b@c.test"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_listed_settings_are_copied),
        cmocka_unit_test(a_merge_keeps_what_the_sandbox_added),
        cmocka_unit_test(variables_pass_by_the_same_keys),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
