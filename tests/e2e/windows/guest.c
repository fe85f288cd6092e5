/* The command that the tests run in a Windows sandbox. Its first argument picks what it does. */
#include <winsock2.h>

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

enum {
    STEP = 65536
};

static void print(const wchar_t *text, char end)
{
    static char bytes[4 * 32768];

    WideCharToMultiByte(CP_UTF8, 0, text, -1, bytes, sizeof(bytes), NULL, NULL);
    printf("%s%c", bytes, end);
}

static int print_arguments(wchar_t **words)
{
    for (; *words != NULL; words++)
        print(*words, '\0');
    return 0;
}

static int print_environment(wchar_t **words)
{
    (void)words;
    for (const wchar_t *each = GetEnvironmentStringsW(); *each != 0; each += wcslen(each) + 1)
        print(each, '\0');
    return 0;
}

static int copy_input(wchar_t **words)
{
    char bytes[STEP];

    (void)words;
    for (int count; (count = _read(0, bytes, STEP)) > 0;)
        _write(1, bytes, (unsigned)count);
    fputs("end of input\n", stderr);
    return 0;
}

static int exit_with(wchar_t **words)
{
    return (int)wcstoul(words[0], NULL, 0);
}

/* Wine's console takes keys, and with them Ctrl-C, only once a program reads. */
static DWORD WINAPI read_console(void *unused)
{
    HANDLE input = CreateFileW(L"CONIN$", GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL,
                               OPEN_EXISTING, 0, NULL);
    INPUT_RECORD event;
    DWORD count;

    (void)unused;
    return (DWORD)ReadConsoleInputW(input, &event, 1, &count);
}

/* Makes one file, and waits for another. */
static int stay(wchar_t **words)
{
    CreateThread(NULL, 0, read_console, NULL, 0, NULL);
    CloseHandle(CreateFileW(words[0], GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL));
    for (int tries = 0; tries < 2400; tries++, Sleep(50))
        if (GetFileAttributesW(words[1]) != INVALID_FILE_ATTRIBUTES)
            return 0;
    return 1;
}

static HANDLE start(wchar_t *line)
{
    STARTUPINFOW how = {.cb = sizeof(how)};
    PROCESS_INFORMATION made = {0};

    CreateProcessW(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &how, &made);
    return made.hProcess;
}

/* Runs a command line, and tells how it ended. */
static int run(wchar_t **words)
{
    HANDLE child = start(words[0]);
    DWORD code = 1;

    WaitForSingleObject(child, 120000);
    GetExitCodeProcess(child, &code);
    printf("child ended with %lu\n", code);
    return 0;
}

/* Starts a command line and leaves it running; then as `stay`. */
static int leave(wchar_t **words)
{
    return start(words[0]) == NULL || stay(words + 1);
}

static SOCKET connect_to_proxy(void)
{
    struct sockaddr_in proxy = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const SOCKET connection = socket(AF_INET, SOCK_STREAM, 0);

    proxy.sin_port = htons((u_short)atoi(strrchr(getenv("https_proxy"), ':') + 1));
    if (connect(connection, (struct sockaddr *)&proxy, sizeof(proxy)) != 0)
        exit(1);
    return connection;
}

static DWORD WINAPI send_input(void *connection)
{
    char bytes[STEP];

    for (int count; (count = _read(0, bytes, STEP)) > 0;)
        send((SOCKET)connection, bytes, count, 0);
    return (DWORD)shutdown((SOCKET)connection, SD_SEND);
}

/* Returns the status of the answer. */
static int ask_for_tunnel(SOCKET connection, const wchar_t *target)
{
    char head[4096] = "";
    const int length = snprintf(head, sizeof(head), "CONNECT %ls HTTP/1.1\r\n\r\n", target);

    send(connection, head, length, 0);
    memset(head, 0, sizeof(head));
    for (size_t used = 0; used < sizeof(head) - 1 && strstr(head, "\r\n\r\n") == NULL; used++)
        if (recv(connection, head + used, 1, 0) != 1)
            return 0;
    return atoi(head + strlen("HTTP/1.1 "));
}

static int print_status(wchar_t **words)
{
    printf("status %d\n", ask_for_tunnel(connect_to_proxy(), words[0]));
    return 0;
}

/* As netcat, through the proxy. */
static int tunnel(wchar_t **words)
{
    const SOCKET connection = connect_to_proxy();
    char bytes[STEP];
    int count;

    if (ask_for_tunnel(connection, words[0]) != 200)
        return 1;
    CreateThread(NULL, 0, send_input, (void *)connection, 0, NULL);
    while ((count = recv(connection, bytes, STEP, 0)) > 0)
        _write(1, bytes, (unsigned)count);
    return count < 0;
}

/* Opens so many tunnels and keeps them, and prints how many the proxy gave. */
static int hold_tunnels(wchar_t **words)
{
    int opened = 0;

    for (int left = _wtoi(words[1]); left > 0; left--)
        opened += ask_for_tunnel(connect_to_proxy(), words[0]) == 200;
    printf("%d\n", opened);
    return 0;
}

/* Sends a request down the pipe for the proxy, and prints whether anything answered. */
static int try_pipe(wchar_t **words)
{
    static const char request[] = "DCONNECT refused.test:443 HTTP/1.1\r\n\r\n";
    HANDLE pipe =
        CreateFileW(words[0], GENERIC_READ | FILE_WRITE_DATA, 0, NULL, OPEN_EXISTING, 0, NULL);
    char answer[STEP];
    DWORD count;

    if (pipe == INVALID_HANDLE_VALUE)
        return 1;
    WriteFile(pipe, request, sizeof(request) - 1, &count, NULL);
    puts(ReadFile(pipe, answer, sizeof(answer), &count, NULL) ? "answered" : "dropped");
    return 0;
}

/* Notes in a file its console's width, the proxy's answer if a host is given, and a typed line. */
static int converse(wchar_t **words)
{
    FILE *notes = _wfopen(words[0], L"wb");
    CONSOLE_SCREEN_BUFFER_INFO screen;
    char line[256];

    if (notes == NULL || !GetConsoleScreenBufferInfo(GetStdHandle(STD_OUTPUT_HANDLE), &screen))
        return 1;
    setvbuf(notes, NULL, _IONBF, 0);
    fprintf(notes, "columns %d\n", screen.dwSize.X);
    if (words[1] != NULL)
        fprintf(notes, "status %d\n", ask_for_tunnel(connect_to_proxy(), words[1]));
    fputs("@@@", stdout);
    if (fgets(line, sizeof(line), stdin) == NULL)
        return 1;
    fprintf(notes, "heard %s", line);
    return 7;
}

static const struct {
    const wchar_t *name;
    int (*act)(wchar_t **words);
} acts[] = {
    {L"arguments", print_arguments},
    {L"environment", print_environment},
    {L"copy", copy_input},
    {L"exit", exit_with},
    {L"stay", stay},
    {L"run", run},
    {L"leave", leave},
    {L"status", print_status},
    {L"tunnel", tunnel},
    {L"hold", hold_tunnels},
    {L"pipe", try_pipe},
    {L"converse", converse},
};

int wmain(int count, wchar_t **words);
int wmain(int count, wchar_t **words)
{
    WSADATA winsock;

    WSAStartup(MAKEWORD(2, 2), &winsock);
    for (int fd = 0; fd <= 2; fd++)
        _setmode(fd, O_BINARY);
    setvbuf(stdout, NULL, _IONBF, 0);
    for (size_t i = 0; i < sizeof(acts) / sizeof(acts[0]) && count > 1; i++)
        if (wcscmp(words[1], acts[i].name) == 0)
            return acts[i].act(words + 2);
    return 2;
}
