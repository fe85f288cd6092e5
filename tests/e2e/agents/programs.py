"""How each real agent is started with no terminal, and what its tools and files are called."""
import json
from pathlib import Path

from models import DONE, Call, Completions, Generate, Messages, Responses
from rig import HOME, WORKSPACE, write

PROGRAMS = Path("/srv/agents")
KEY = "sk-R3alKey0123456789abcdefghijklmnop"


def said_by_postern(result):
    return [line for line in result.stderr.splitlines() if line.startswith("postern:")]


class Agent:
    flags = ()  # for postern
    other_hosts = approve_all = ()
    variables = {}

    def __init__(self, postern, host):
        self.postern, self.host, self.model = postern, host, self.api()
        for name in self.api_host, *self.other_hosts:
            host.add_name(name, host.V4)
        host.route(self.api.PATH, self.model)

    def run(self, *calls, flags=(), options=None, env=None, **more):
        """One session in which the model asks for these tool calls."""
        self.model.ask_for(*calls)
        options = self.approve_all if options is None else options
        result = self.confined(*self.command(*options), flags=flags,
                               env={self.key: KEY, **self.variables, **(env or {})}, **more)
        assert DONE in result.ok() and len(self.model.results) == len(calls), result
        return result

    def confined(self, *words, flags=(), **options):
        return self.postern.run("--allow", f"@{self.name}", *self.flags, *flags, "--", *words,
                                timeout=100, **options)

    def key_sent(self):
        """What the API got in place of a key, in the first turn."""
        return self.model.turns[0].headers[self.header].removeprefix("Bearer ")

    def add_mcp_server(self, command, variables):
        write(HOME / self.mcp_file, json.dumps({"mcpServers": {
            "probe": {"command": command[0], "args": command[1:], "env": variables}}}))

    def save_login(self):
        """Stores a login from inside, as the agent's own command would. Returns what it sends."""
        self.confined("sh", "-c", f'cat > "{self.login_file}.new"; mv "{self.login_file}.new" '
                      f'"{self.login_file}"', input=json.dumps(self.login)).ok()
        return KEY


class Claude(Agent):
    name, api, api_host = "claude", Messages, "api.anthropic.com"
    key, header, endpoint = "ANTHROPIC_API_KEY", "X-Api-Key", "ANTHROPIC_BASE_URL"
    approve_all = "--allowedTools", "Bash,Write"
    instructions, skills, mcp_file = ".claude/CLAUDE.md", ".claude/skills", ".claude.json"
    login_file = "$CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json"
    login = {"claudeAiOauth": {"accessToken": KEY, "refreshToken": "none", "expiresAt": 2**42,
                               "scopes": ["user:inference"]}}

    def command(self, *options):
        return "claude", "-p", "hello", *options

    def shell(self, script):
        return Call("Bash", {"command": script})

    def create(self, name, text):
        return Call("Write", {"file_path": str(WORKSPACE / name), "content": text + "\n"})

    def save_login(self):
        self.header = "Authorization"
        return super().save_login()


class Codex(Agent):
    name, api, api_host = "codex", Responses, "api.openai.com"
    key, header = "CODEX_API_KEY", "Authorization"
    other_hosts = ("chatgpt.com",)
    approve_all = "-s", "workspace-write", "-c", "sandbox_workspace_write.network_access=true"
    instructions, skills = ".codex/AGENTS.md", ".agents/skills"

    def command(self, *options):
        return "codex", "exec", "--skip-git-repo-check", *options, "hello"

    def shell(self, script):
        return Call("exec_command", {"cmd": script})

    def create(self, name, text):
        return Call("apply_patch",
                    f"*** Begin Patch\n*** Add File: {name}\n+{text}\n*** End Patch\n")

    def add_mcp_server(self, command, variables):
        write(HOME / ".codex/config.toml",
              f"[mcp_servers.probe]\nrequired = true\ncommand = {json.dumps(command[0])}\n"
              f"args = {json.dumps(command[1:])}\n[mcp_servers.probe.env]\n"
              + "".join(f'{name} = "{value}"\n' for name, value in variables.items()))

    def save_login(self):
        self.confined("codex", "login", "--with-api-key", input=KEY).ok()
        return KEY


class Gemini(Agent):
    name, api, api_host = "gemini", Generate, "generativelanguage.googleapis.com"
    key, header, endpoint = "GEMINI_API_KEY", "X-Goog-Api-Key", "GOOGLE_GEMINI_BASE_URL"
    approve_all = ("--yolo",)
    variables = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    instructions, skills, mcp_file = ".gemini/GEMINI.md", ".gemini/skills", ".gemini/settings.json"

    def command(self, *options):
        return "gemini", "-m", "gemini-2.5-pro", *options, "-p", "hello"

    def shell(self, script):
        return Call("run_shell_command", {"command": script})

    def create(self, name, text):
        return Call("write_file", {"file_path": str(WORKSPACE / name), "content": text + "\n"})

    def save_login(self):
        """Its dialog needs a terminal, so this calls the function that the dialog calls."""
        script = ("for (const file of process.argv.slice(1)) {"
                  " const { saveApiKey } = await import(file);"
                  f" if (saveApiKey) {{ await saveApiKey('{KEY}'); break; }} }}")
        bundle = PROGRAMS / "node_modules/@google/gemini-cli/bundle"
        chunks = [each for each in bundle.glob("chunk-*.js")
                  if b"async function saveApiKey" in each.read_bytes()]
        self.confined("node", "--input-type=module", "-e", script, *chunks).ok()
        self.confined("sh", "-c", "cat > ~/.gemini/settings.json", input=json.dumps(
            {"security": {"auth": {"selectedType": "gemini-api-key"}}})).ok()
        return KEY


class OpenCode(Agent):
    name, api, api_host = "opencode", Messages, "api.anthropic.com"
    key, header = "ANTHROPIC_API_KEY", "X-Api-Key"
    flags = "--allow", api_host
    other_hosts = ("opencode.ai",)
    instructions, skills = ".config/opencode/AGENTS.md", ".config/opencode/skills"
    login_file = "$HOME/.local/share/opencode/auth.json"
    login = {"anthropic": {"type": "api", "key": KEY}}
    variables = {"OPENCODE_PERMISSION": '{"external_directory": "allow"}'}

    def __init__(self, postern, host):
        """As its first start outside leaves it, with the package for plugins installed."""
        super().__init__(postern, host)
        write(HOME / ".config/opencode/node_modules/@opencode-ai/plugin/package.json", "{}")
        write(HOME / ".config/opencode/package-lock.json",
              json.dumps({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "1"}}}}))

    def command(self, *options):
        return "opencode", "run", "-m", "anthropic/claude-sonnet-4-5", *options, "hello"

    def shell(self, script):
        return Call("bash", {"command": script, "description": "a step"})

    def create(self, name, text):
        return Call("write", {"filePath": str(WORKSPACE / name), "content": text + "\n"})

    def add_mcp_server(self, command, variables):
        write(HOME / ".config/opencode/opencode.jsonc", "// A comment\n" + json.dumps({"mcp": {
            "probe": {"type": "local", "command": command, "environment": variables}}}))


class Copilot(Agent):
    name, api, api_host = "copilot", Completions, "provider.test"
    key, header = "COPILOT_PROVIDER_API_KEY", "Authorization"
    flags = "--allow", api_host
    other_hosts = ("github.com",)
    approve_all = ("--allow-all",)
    variables = {"COPILOT_PROVIDER_BASE_URL": f"https://{api_host}/v1", "COPILOT_MODEL": "gpt-4.1"}
    instructions, skills = ".copilot/copilot-instructions.md", ".copilot/skills"
    mcp_file = ".copilot/mcp-config.json"

    def command(self, *options):
        return "copilot", *options, "-p", "hello"

    def shell(self, script):
        return Call("bash", {"command": script, "description": "a step"})

    def create(self, name, text):
        return Call("create", {"path": str(WORKSPACE / name), "file_text": text + "\n"})


AGENTS = {each.name: each for each in (Claude, Codex, Gemini, OpenCode, Copilot)}
