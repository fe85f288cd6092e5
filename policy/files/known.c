#include "policy/files/known.h"

#include <string.h>

#include "policy/base/naming.h"
#include "policy/base/slice.h"

const char *const known_credentials[] = {
    /* Keys and passwords */
    ".ssh", ".gnupg", ".password-store", ".pki", ".local/share/keyrings", ".local/share/kwalletd",
    ".config/op", ".config/sops", ".config/Bitwarden", ".vault-token", ".netrc", ".authinfo",
    ".pgpass", ".my.cnf",
    /* Clouds and clusters */
    ".aws", ".azure", ".config/gcloud", ".boto", ".s3cfg", ".oci", ".config/doctl",
    ".config/rclone", ".fly", ".terraform.d", ".terraformrc", ".pulumi/credentials.json", ".kube",
    ".config/helm", ".docker", ".config/containers/auth.json",
    /* Forges and registries */
    ".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli", ".config/hub",
    ".npmrc", ".config/pnpm/auth.ini", ".config/pnpm/rc", ".config/pnpm/config.yaml",
    ".bunfig.toml", ".config/.bunfig.toml", ".config/uv/uv.toml", ".yarnrc", ".yarnrc.yml",
    ".pypirc", ".pip/pip.conf", ".config/pip", ".config/pypoetry/auth.toml",
    ".local/share/uv/credentials", ".cargo/credentials", ".cargo/credentials.toml",
    ".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties",
    ".gem/credentials", ".local/share/gem/credentials", ".bundle/config",
    ".config/composer/auth.json", ".nuget/NuGet", ".condarc", ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    /* Browsers and mail */
    ".mozilla", ".thunderbird", ".config/mozilla", ".config/google-chrome", ".config/chromium",
    ".config/BraveSoftware", ".config/microsoft-edge", ".config/vivaldi", ".var/app",
    "snap/firefox", "snap/chromium", ".Xauthority",
    /* macOS */
    "Library/Keychains", "Library/Cookies", "Library/Safari", "Library/Mail", "Library/Messages",
    "Library/Containers", "Library/Group Containers", "Library/Application Support",
    /* History */
    ".bash_history", ".zsh_history", ".histfile", ".local/share/fish/fish_history",
    ".local/share/atuin", ".python_history", ".node_repl_history", ".psql_history",
    ".mysql_history", ".sqlite_history", ".viminfo",
    /* Agents' logins */
    ".claude", ".claude.json", ".codex", ".gemini", ".cursor", ".config/github-copilot", ".copilot",
    ".config/anthropic", ".config/cursor", ".config/opencode", ".local/share/opencode/auth.json",
    ".local/share/opencode/mcp-auth.json", ".local/share/amp", ".config/goose", ".aider.conf.yml",
    ".qwen", ".continue", ".factory", NULL};

const char *const known_linked_credentials[] = {".ssh", ".gnupg", ".aws", ".kube", NULL};

const char *const known_credential_variables[] = {"GNUPGHOME",
                                                  "KUBECONFIG",
                                                  "DOCKER_CONFIG",
                                                  "AWS_SHARED_CREDENTIALS_FILE",
                                                  "GOOGLE_APPLICATION_CREDENTIALS",
                                                  "CLOUDSDK_CONFIG",
                                                  "AZURE_CONFIG_DIR",
                                                  "GH_CONFIG_DIR",
                                                  "NETRC",
                                                  "NPM_CONFIG_USERCONFIG",
                                                  "PASSWORD_STORE_DIR",
                                                  "XAUTHORITY",
                                                  "CLAUDE_CONFIG_DIR",
                                                  "CODEX_HOME",
                                                  "COPILOT_HOME",
                                                  "ANTHROPIC_CONFIG_DIR",
                                                  NULL};

const char *const known_root_credentials[] = {"/etc/shadow",
                                              "/etc/shadow-",
                                              "/etc/gshadow",
                                              "/etc/gshadow-",
                                              "/etc/ssh/ssh_host_*_key",
                                              "/etc/ssl/private",
                                              "/etc/pki/tls/private",
                                              "/etc/krb5.keytab",
                                              "/etc/kubernetes",
                                              "/etc/wireguard",
                                              "/etc/apt/auth.conf",
                                              "/etc/apt/auth.conf.d",
                                              NULL};

/* Shell start-up files are not among them: people export their keys there. */
const char *const known_dotfiles[] = {".ssh/known_hosts",
                                      ".inputrc",
                                      ".editorconfig",
                                      ".vimrc",
                                      ".nanorc",
                                      ".tmux.conf",
                                      ".dircolors",
                                      ".tool-versions",
                                      ".nvmrc",
                                      ".python-version",
                                      ".config/mise/config.toml",
                                      NULL};

const char *const known_mirror_files[] = {
    ".npmrc",      ".config/pnpm/auth.ini", ".yarnrc",
    ".yarnrc.yml", ".cargo/config.toml",    ".m2/settings.xml",
    NULL};

/* Programs and libraries only: no folder here holds a cache that a build writes. */
const char *const known_toolchains[] = {".nvm",
                                        ".volta/tools",
                                        ".local/share/fnm",
                                        ".nodenv",
                                        ".pyenv",
                                        ".local/lib",
                                        ".local/pipx/venvs",
                                        ".local/share/pipx/venvs",
                                        ".local/share/uv/python",
                                        ".local/share/uv/tools",
                                        ".rustup",
                                        ".cargo/bin",
                                        "go/bin",
                                        "sdk",
                                        ".sdkman/candidates",
                                        ".jdks",
                                        ".rbenv",
                                        ".rvm",
                                        ".asdf",
                                        ".local/share/mise",
                                        ".ghcup",
                                        ".opam",
                                        ".bun/install/global",
                                        ".config/yarn/global",
                                        ".local/share/claude/versions",
                                        "Library/Python",
                                        "Library/Java/JavaVirtualMachines",
                                        ".nix-profile",
                                        ".terminfo",
                                        NULL};

const char *const known_location_variables[] = {"JAVA_HOME",
                                                "GOROOT",
                                                "RUSTUP_HOME",
                                                "NVM_DIR",
                                                "PYENV_ROOT",
                                                "RBENV_ROOT",
                                                "ASDF_DIR",
                                                "ASDF_DATA_DIR",
                                                "VIRTUAL_ENV",
                                                "CONDA_PREFIX",
                                                "DOTNET_ROOT",
                                                "ANDROID_HOME",
                                                "MAVEN_HOME",
                                                "M2_HOME",
                                                "GRADLE_HOME",
                                                "TERMINFO",
                                                "LOCALE_ARCHIVE",
                                                "SSL_CERT_FILE",
                                                "SSL_CERT_DIR",
                                                "CURL_CA_BUNDLE",
                                                "GIT_SSL_CAINFO",
                                                "GIT_CONFIG_SYSTEM",
                                                "REQUESTS_CA_BUNDLE",
                                                "PIP_CERT",
                                                "NODE_EXTRA_CA_CERTS",
                                                "npm_config_cafile",
                                                "CARGO_HTTP_CAINFO",
                                                "AWS_CA_BUNDLE",
                                                "DENO_CERT",
                                                NULL};

const struct known_cache known_caches[] = {
    {"npm", ".npm/_cacache"},
    {"npm pnpm", ".local/share/pnpm/store"},
    {"npm yarn", ".cache/yarn"},
    {"npm yarn", ".yarn/berry/cache"},
    {"pypi pip", ".cache/pip"},
    {"pypi uv", ".cache/uv"},
    {"cargo", ".cargo/registry"},
    {"cargo", ".cargo/git"},
    {"go", "go/pkg/mod"},
    {"go", "go/pkg/sumdb"},
    {"go", ".cache/go-build"},
    {"maven", ".m2/repository"},
    {"maven gradle", ".gradle/caches"},
    {"rubygems", ".bundle/cache"},
    {"huggingface", ".cache/huggingface/hub"},
    {NULL, NULL},
};

const struct known_browser known_browsers[] = {
    {".cache/ms-playwright", "chromium*-[0-9]*", "PLAYWRIGHT_BROWSERS_PATH"},
    {".cache/ms-playwright", "firefox*-[0-9]*", "PLAYWRIGHT_BROWSERS_PATH"},
    {".cache/ms-playwright", "webkit*-[0-9]*", "PLAYWRIGHT_BROWSERS_PATH"},
    {".cache/ms-playwright", "ffmpeg*-[0-9]*", "PLAYWRIGHT_BROWSERS_PATH"},
    {".cache/puppeteer/chrome", "linux*", NULL},
    {".cache/puppeteer/chrome-headless-shell", "linux*", NULL},
    {".cache/puppeteer/firefox", "linux*", NULL},
    {".cache/Cypress", "[0-9]*", "CYPRESS_CACHE_FOLDER"},
    {NULL, NULL, NULL},
};

const char *const known_disposable[] = {
    /* Caches */
    ".cache", ".npm", ".node-gyp", ".bun/install/cache", ".yarn/berry", ".nuget/packages",
    ".ccache", ".cargo/.package-cache", ".cargo/.package-cache-mutate", ".cargo/.global-cache",
    ".gradle/daemon", ".gradle/native", ".gradle/wrapper", ".m2/wrapper", ".conda/pkgs",
    ".local/share/gem/specs", ".zcompdump", "Library/Caches",
    /* Tools' bookkeeping */
    ".config/go/telemetry", ".local/state/pnpm", ".lesshst", ".wget-hsts",
    /* postern writes the names of hidden files there. */
    ".config/git/ignore", ".gitignore_global", NULL};

const char *const known_devices[] = {"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                                     "/dev/urandom", "/dev/tty",  NULL};

const char *const known_needed_folders[] = {
    "/bin", "/sbin", "/lib",       "/lib32",  "/lib64",     "/libx32",  "/usr",     "/etc",
    "/opt", "/nix",  "/gnu",       "/snap",   "/dev",       "/proc",    "/sys",     "/run",
    "/tmp", "/var",  "/var/cache", "/var/db", "/var/empty", "/var/lib", "/var/tmp", NULL};

/* Xcode, in /Applications, holds git and the compilers. */
const char *const known_needed_on_macos[] = {
    "/System",      "/Library", "/Applications", "/private",
    "/var/folders", "/var/run", "/var/select",   NULL};

const char *const known_blocked[] = {
    "sudo",   "su",     "doas",    "run0",        "pkexec",     "nsenter",
    "docker", "podman", "nerdctl", "systemd-run", "machinectl", "flatpak-spawn",
    "at",     "batch",  "crontab", "xdg-open",    NULL};

const char *const known_blocked_on_wsl[] = {"cmd.exe",      "powershell.exe", "pwsh.exe", "wsl.exe",
                                            "explorer.exe", "wslview",        NULL};

const char *const known_blocked_on_macos[] = {"open", "osascript", "launchctl", NULL};

const char *const known_triggers[] = {
    ".postern.ini",  ".mcp.json",       ".envrc", ".vscode",   ".idea",     ".zed",
    ".devcontainer", ".claude",         ".codex", ".gemini",   ".cursor",   ".opencode",
    "opencode.json", "opencode.jsonc",  ".qwen",  ".kiro",     ".windsurf", ".roo",
    ".factory",      ".aider.conf.yml", ".exrc",  ".nvim.lua", NULL};

/* Copilot CLI runs the hooks, servers and extensions that these define. */
const char *const known_github_triggers[] = {"hooks",    "copilot",  "extensions",
                                             "mcp.json", "lsp.json", NULL};

/* By name alone: a marker file would let a sandbox take a folder out of the next scan. */
const char *const known_unscanned[] = {".git",  "node_modules", "site-packages", "__pycache__",
                                       ".venv", ".tox",         ".mypy_cache",   NULL};

const char *const known_reported[] = {
    ".gitmodules", ".lfsconfig",   ".gitconfig",    ".profile", ".bashrc",   ".bash_profile",
    ".bash_login", ".bash_logout", ".bash_aliases", ".zshenv",  ".zprofile", ".zshrc",
    ".zlogin",     ".zlogout",     "config.fish",   NULL};

const char *const known_worktree_folders[] = {".claude/worktrees", ".gemini/worktrees", NULL};

bool known_holds_worktrees(const char *path)
{
    for (const char *const *name = known_worktree_folders; *name != NULL; name++) {
        if (slice_ends(slice_of(path), *name) && strlen(path) > strlen(*name) &&
            path[strlen(path) - strlen(*name) - 1] == '/')
            return true;
    }
    return false;
}

bool known_has(const char *const *table, const char *text)
{
    for (; *table != NULL; table++) {
        if (**table == *text && strcmp(*table, text) == 0)
            return true;
    }
    return false;
}

/* Beside capitals: the letters that Unicode folds into ASCII, and the marks that HFS+ skips. */
static const char *const foldings[][2] = {
    {"\u00df", "ss"},     {"\u017f", "s"},      {"\u1e9e", "ss"},     {"\u212a", "k"},
    {"\ufb00", "ff"},     {"\ufb01", "fi"},     {"\ufb02", "fl"},     {"\ufb03", "ffi"},
    {"\ufb04", "ffl"},    {"\ufb05", "st"},     {"\ufb06", "st"},     {"\u200c", ""},
    {"\u200d", ""},       {"\u200e", ""},       {"\u200f", ""},       {"\xe2\x80\xaa", ""},
    {"\xe2\x80\xab", ""}, {"\xe2\x80\xac", ""}, {"\xe2\x80\xad", ""}, {"\xe2\x80\xae", ""},
    {"\u206a", ""},       {"\u206b", ""},       {"\u206c", ""},       {"\u206d", ""},
    {"\u206e", ""},       {"\u206f", ""},       {"\ufeff", ""},
};

/* Folds one character. No result is longer than what it replaces. */
static void fold_next(const char **text, char **out)
{
    const char byte = **text;

    for (size_t i = 0; (byte & 0x80) != 0 && i < COUNT_OF(foldings); i++) {
        if (strncmp(*text, foldings[i][0], strlen(foldings[i][0])) != 0)
            continue;
        *text += strlen(foldings[i][0]);
        for (const char *plain = foldings[i][1]; *plain != '\0'; plain++)
            *(*out)++ = *plain;
        return;
    }
    *(*out)++ = (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
    (*text)++;
}

const char *known_fold(const char *text, char folded[PATH_MAX])
{
    char *out = folded;

    if (!naming_may_ignore_case || strlen(text) >= PATH_MAX)
        return text;
    while (*text != '\0')
        fold_next(&text, &out);
    *out = '\0';
    return folded;
}

static bool is_template(const char *name)
{
    static const char *const words[] = {"example", "examples", "sample",   "template", "tmpl",
                                        "tpl",     "dist",     "defaults", "schema"};
    struct slice rest = slice_of(name);

    while (rest.length > 0) {
        struct slice word;
        (void)slice_cut(&rest, '.', &word);
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            if (slice_is_nocase(word, words[i]))
                return true;
        }
    }
    return false;
}

bool known_is_credential_name(const char *name)
{
    static const char *const whole[] = {
        ".env",       "id_rsa",        "id_dsa",           "id_ecdsa", "id_ecdsa_sk",
        "id_ed25519", "id_ed25519_sk", ".git-credentials", ".netrc",   NULL};
    char folded[PATH_MAX] UNZEROED;

    name = known_fold(name, folded);

    const struct slice text = slice_of(name);
    if (known_has(whole, name))
        return true;
    if (slice_starts(text, ".env."))
        return !is_template(name);

    const char *service = slice_ends(text, ".json") ? strcasestr(name, "service") : NULL;
    return service != NULL && strcasestr(service, "account") != NULL;
}

bool known_is_key_name(const char *name)
{
    static const char *const starts[] = {"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"};
    char folded[PATH_MAX] UNZEROED;

    name = known_fold(name, folded);

    const char *ending = strrchr(name, '.');
    for (size_t i = 0; name[0] == 'i' && i < COUNT_OF(starts); i++) {
        if (slice_starts(slice_of(name), starts[i]))
            return true;
    }
    if (ending == NULL || strlen(ending) != strlen(".pem"))
        return false;
    return strcasecmp(ending, ".pem") == 0 || strcasecmp(ending, ".key") == 0 ||
           strcasecmp(ending, ".ppk") == 0;
}
