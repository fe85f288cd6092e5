/* What each key does with its value. The table of keys names these; each faults on a bad value. */
#pragma once

#include "policy/config/loader.h"

typedef bool apply_function(struct loader *loader, struct slice value);

/* apply_network.c */
apply_function apply_tier, apply_allow, apply_allow_private, apply_deny, apply_mute, apply_bypass;
apply_function apply_unlisted, apply_locked, apply_disable_yolo, apply_publish;
apply_function apply_inspect_heading, apply_request_allow, apply_request_deny;

/* Reads one host rule, or the hosts of a preset, into the table. */
bool apply_host(struct loader *loader, struct slice value, struct rule_draft draft);

/* Settles what depends on several keys, once every layer is read. */
bool apply_finish_network(struct loader *loader);

/* apply_sandbox.c */
apply_function apply_mode, apply_isolation, apply_git, apply_changes, apply_system, apply_name,
    apply_state;
apply_function apply_opened_path, apply_guarded_path, apply_pass, apply_set, apply_pregrant;
apply_function apply_read_only, apply_command_heading;
apply_function apply_time_limit, apply_size_limit, apply_count_limit;

/* apply_service.c */
apply_function apply_file, apply_file_item, apply_log_file, apply_duration, apply_size;
apply_function apply_count, apply_keep, apply_workers, apply_listener, apply_client_range;
apply_function apply_secret_heading, apply_secret_host, apply_secret_source, apply_secret_header;
apply_function apply_client_heading, apply_password_file;

/* Takes the secrets that only left-out lines name out of use. */
bool apply_finish_secrets(struct loader *loader);

/* apply_api_keys.c */
apply_function apply_api_key;

/* Lets each key's endpoint variables in with it, and finds the host of a secret that names none. */
bool apply_finish_api_keys(struct loader *loader);

/* apply_agent.c */
apply_function apply_agent_heading, apply_agent_folder, apply_agent_variable, apply_agent_name;
apply_function apply_agent_file, apply_agent_setting, apply_agent_bwrap;
bool apply_finish_agents(struct loader *loader);

/* apply_endpoint.c */
apply_function apply_upstream, apply_otlp;

/* Takes from the caller's variables the upstream and the telemetry that no layer has set. */
bool apply_caller_variables(struct loader *loader);
