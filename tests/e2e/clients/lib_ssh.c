// Runs one command with libssh: lib-ssh HOST PORT USER PASSWORD COMMAND.
#include <libssh/libssh.h>
#include <stdbool.h>
#include <stdio.h>

int main(int count, char **words) {
    ssh_session session = ssh_new();
    ssh_channel channel = NULL;
    bool no = false;
    if (count != 6) return 2;
    ssh_options_set(session, SSH_OPTIONS_PROCESS_CONFIG, &no);
    ssh_options_set(session, SSH_OPTIONS_HOST, words[1]);
    ssh_options_set(session, SSH_OPTIONS_PORT_STR, words[2]);
    ssh_options_set(session, SSH_OPTIONS_USER, words[3]);
    if (ssh_connect(session) || ssh_userauth_password(session, NULL, words[4]) ||
        !(channel = ssh_channel_new(session)) || ssh_channel_open_session(channel) ||
        ssh_channel_request_exec(channel, words[5])) {
        fprintf(stderr, "%s\n", ssh_get_error(session));
        return 1;
    }
    char buffer[4096];
    for (int is_errors = 0, length; is_errors < 2; is_errors++)
        while ((length = ssh_channel_read(channel, buffer, sizeof buffer, is_errors)) > 0)
            fwrite(buffer, 1, length, is_errors ? stderr : stdout);
    int status = ssh_channel_get_exit_status(channel);
    ssh_disconnect(session);
    return status;
}
