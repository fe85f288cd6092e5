/*
 * Which settings of each package manager hold inside a sandbox. No key here takes a credential or a
 * folder to write to. Registries are left to `postern init`, which shows them to the user first.
 */
#include "policy/files/settings.h"

/* pnpm reads npm's keys too, and each tool passes over the keys that it does not know. */
static const char npm[] =
    "ignore-scripts foreground-scripts allow-scripts strict-allow-scripts allow-git allow-remote "
    "allow-file allow-directory before min-release-age* audit audit-level fund offline "
    "prefer-offline prefer-online prefer-dedupe engine-strict strict-peer-deps legacy-peer-deps "
    "strict-ssl cafile package-lock lockfile-version omit include install-links install-strategy "
    "bin-links save save-exact save-prefix access provenance dry-run git-tag-version "
    "update-notifier loglevel progress color fetch-retries fetch-timeout maxsockets init-license "
    /* pnpm's own */
    "minimum-release-age* trust-policy* block-exotic-subdeps ignore-dep-scripts ignore-pnpmfile "
    "strict-dep-builds allow-builds only-built-dependencies never-built-dependencies "
    "ignored-built-dependencies enable-pre-post-scripts verify-store-integrity "
    "verify-deps-before-run frozen-lockfile prefer-frozen-lockfile strict-peer-dependencies "
    "auto-install-peers node-linker shamefully-hoist resolution-mode side-effects-cache "
    "manage-package-manager-versions package-manager-strict* network-concurrency";

static const char yarn_classic[] =
    "ignore-scripts *.ignore-scripts *.frozen-lockfile frozen-lockfile *.pure-lockfile "
    "*.ignore-engines ignore-engines ignore-optional save-prefix save-exact *.exact strict-ssl "
    "disable-self-update-check network-timeout network-concurrency";

static const char yarn[] =
    "enable-scripts enable-hardened-mode enable-immutable-installs enable-immutable-cache "
    "enable-network enable-offline-mode enable-strict-ssl enable-telemetry enable-colors "
    "enable-progress-bars enable-global-cache checksum-behavior npm-minimal-age-gate "
    "npm-preapproved-packages npm-publish-access npm-publish-provenance node-linker "
    "default-semver-range-prefix http-retry http-timeout network-concurrency";

static const char bun[] = "telemetry install.ignore-scripts install.minimum-release-age* "
                          "install.frozen-lockfile install.exact install.auto install.linker "
                          "install.security.scanner";

static const char pip[] =
    "require-virtualenv require-venv require-hashes only-binary no-binary prefer-binary no-index "
    "no-deps no-input no-cache-dir no-build-isolation pre uploaded-prior-to upgrade-strategy "
    "disable-pip-version-check progress-bar no-color timeout default-timeout retries";

static const char uv[] =
    "exclude-newer* no-build no-build-package no-binary no-binary-package no-index offline frozen "
    "locked require-hashes index-strategy prerelease resolution python-downloads python-preference "
    "required-version native-tls system-certs compile-bytecode link-mode pip.require-hashes "
    "pip.verify-hashes pip.only-binary pip.no-build pip.exclude-newer pip.strict";

static const char poetry[] = "virtualenvs.create virtualenvs.in-project installer.only-binary "
                             "installer.no-binary installer.parallel solver.min-release-age";

static const char conda[] = "channel-priority safety-checks extra-safety-checks offline "
                            "pinned-packages disallowed-packages solver auto-activate* "
                            "auto-update-conda notify-outdated-conda report-errors";

static const char cargo[] =
    "alias.* net.offline net.retry net.git-fetch-with-cli build.jobs build.target "
    "build.incremental build.rustflags build.rustdocflags target.*.linker target.*.rustflags "
    "profile.* resolver.* term.* cargo-new.vcs http.timeout http.check-revoke incremental";

static const char go[] = "GOPRIVATE GONOPROXY GONOSUMDB GOPROXY GOSUMDB GOVCS GOINSECURE GOFLAGS "
                         "GOTOOLCHAIN GOEXPERIMENT GOFIPS140 GOOS GOARCH GOAMD64 CGO_ENABLED";

static const char bundler[] =
    "BUNDLE_FROZEN BUNDLE_DEPLOYMENT BUNDLE_JOBS BUNDLE_RETRY BUNDLE_WITH BUNDLE_WITHOUT "
    "BUNDLE_DISABLE_MULTISOURCE BUNDLE_LOCKFILE_CHECKSUMS BUNDLE_COOLDOWN";

static const char gradle[] = "org.gradle.daemon org.gradle.parallel org.gradle.caching "
                             "org.gradle.workers.max org.gradle.dependency.verification";

const struct settings_file settings_files[] = {
    {".npmrc", SYNTAX_LINES, npm, "npm_config_", "NPM_CONFIG_USERCONFIG"},
    {".config/pnpm/rc", SYNTAX_LINES, npm, NULL, NULL},
    {".config/pnpm/auth.ini", SYNTAX_LINES, "strict-ssl cafile", NULL, NULL},
    {".config/pnpm/config.yaml", SYNTAX_YAML, npm, "pnpm_config_", NULL},
    {".yarnrc", SYNTAX_LINES, yarn_classic, "YARN_", NULL},
    {".yarnrc.yml", SYNTAX_YAML, yarn, "YARN_", NULL},
    {".bunfig.toml", SYNTAX_TOML, bun, NULL, NULL},
    {".pip/pip.conf", SYNTAX_INI, pip, NULL, NULL},
    {".config/pip/pip.conf", SYNTAX_INI, pip, "PIP_", "PIP_CONFIG_FILE"},
    {".config/uv/uv.toml", SYNTAX_TOML, uv, "UV_", "UV_CONFIG_FILE"},
    {".config/pypoetry/config.toml", SYNTAX_TOML, poetry, "POETRY_", NULL},
    {".condarc", SYNTAX_YAML, conda, "CONDA_", "CONDARC"},
    {".cargo/config.toml", SYNTAX_TOML, cargo, "CARGO_", NULL},
    {".config/go/env", SYNTAX_LINES, go, "GO", "GOENV"},
    {".bundle/config", SYNTAX_YAML, bundler, "BUNDLE", "BUNDLE_USER_CONFIG"},
    {".gemrc", SYNTAX_YAML, "gem install update", NULL, NULL},
    {".gradle/gradle.properties", SYNTAX_LINES, gradle, NULL, NULL},
    {NULL, SYNTAX_LINES, NULL, NULL, NULL},
};
