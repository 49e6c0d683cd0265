SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA stayline;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE stayline.journal (
    session bigint NOT NULL,
    seq bigint NOT NULL,
    epoch bigint NOT NULL,
    at_ms bigint NOT NULL,
    version integer NOT NULL,
    project text NOT NULL,
    kind text NOT NULL,
    data text NOT NULL
);
CREATE TABLE stayline.labels (
    project text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    session bigint NOT NULL
);
CREATE TABLE stayline.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE stayline.notes (
    kind text NOT NULL,
    key text NOT NULL,
    project text NOT NULL,
    due_at_ms bigint NOT NULL,
    data text NOT NULL
);
CREATE TABLE stayline.sealed_keys (
    session bigint NOT NULL,
    ref text NOT NULL,
    project text NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE stayline.sessions (
    number bigint NOT NULL,
    id text NOT NULL,
    project text NOT NULL,
    name text,
    channel text,
    labels text NOT NULL,
    status text NOT NULL,
    created_at_ms bigint NOT NULL,
    started_at_ms bigint,
    stopped_at_ms bigint,
    last_seq bigint NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    owner text,
    lease_until_ms bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='80');
ALTER TABLE stayline.sessions ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME stayline.sessions_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE stayline.snapshots (
    session bigint NOT NULL,
    seq bigint NOT NULL,
    project text NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE stayline.words (
    word bigint NOT NULL,
    session bigint NOT NULL
);
CREATE TABLE stayline.workers (
    name text NOT NULL,
    node text NOT NULL,
    seen_at_ms bigint NOT NULL
);
INSERT INTO stayline.journal VALUES (1, 1, 0, 1798879471176, 1, 'acme', 'SessionCreated', '{"spec":{"agent":{"extends":null,"app":null,"instructions":"You are a helpful voice assistant. Answer in one or two short, plain sentences.","greeting":"","failure_message":"","language":"en","text_only":false,"listen":[{"provider":"stayline.testing:ScriptedListen","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"lines":["First question.","Second question."]}],"think":[{"provider":"stayline.testing:ScriptedThink","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{}}],"speak":[{"provider":"stayline.testing:ScriptedSpeak","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"word_ms":60}],"model":[],"tools":[],"mcp_servers":[],"require_approval":[],"approval_timeout":3600.0,"keyterms":[],"turn":{"silence_ms":200,"adaptive":true,"min_silence_ms":null,"max_silence_ms":null,"push_to_talk":false,"min_speech_ms":96,"threshold":0.5,"interrupt_on":"words","keywords":[],"overlap":"answer_later"},"filler":null,"reminder":null,"end_call":false,"goodbye":"","transfers":{},"sensitive":[],"record":true,"keypad":{"end_key":"#","timeout_ms":2000,"max_keys":64,"sensitive":false},"max_history":100,"workspace":null},"conversation":true,"workspace":null,"phone":null,"name":"recorded","labels":{},"channel":null,"agent_uid":null,"remote_uids":[],"preset":[],"history":[],"variables":{},"metadata":{},"idle_timeout":300.0,"stop_on_hang_up":false,"max_duration":0.0,"reconnect_timeout":120.0,"pause_timeout":86400.0},"node":""}');
INSERT INTO stayline.journal VALUES (1, 2, 1, 1798879471190, 1, 'acme', 'StatusChanged', '{"status":"starting","reason":null,"stages":[],"command":"cmd_40e2167971cc8852","usage":{}}');
INSERT INTO stayline.journal VALUES (1, 3, 1, 1798879471193, 1, 'acme', 'StatusChanged', '{"status":"running","reason":null,"stages":[{"role":"listen","provider":"ScriptedListen","model":null,"stands_in_for":null},{"role":"think","provider":"ScriptedThink","model":null,"stands_in_for":null},{"role":"speak","provider":"ScriptedSpeak","model":null,"stands_in_for":null}],"command":null,"usage":{}}');
INSERT INTO stayline.journal VALUES (1, 4, 1, 1798879471213, 1, 'acme', 'CallerJoined', '{"instance":"cli_defddea161391e77"}');
INSERT INTO stayline.journal VALUES (1, 5, 1, 1798879471853, 1, 'acme', 'TurnStarted', '{"turn":1,"cause":"voice","commands":[],"script":null,"interruptable":true,"note":null,"spoke_from_ms":1798879471334,"spoke_until_ms":1798879471650}');
INSERT INTO stayline.journal VALUES (1, 6, 1, 1798879471853, 1, 'acme', 'UserSaid', '{"turn":1,"text":"First question.","audio_ms":604,"sensitive":false}');
INSERT INTO stayline.journal VALUES (1, 7, 1, 1798879471853, 1, 'acme', 'ReplyStarted', '{"reply":1,"turn":1,"by_model":true,"filler":false,"reports":0,"continues":false}');
INSERT INTO stayline.journal VALUES (1, 8, 1, 1798879471853, 1, 'acme', 'ReplyWritten', '{"reply":1,"first":0,"clauses":[["You said: ",0,120,[40,120]],["First question.",120,240,[160,240]]],"whole":true,"heard_ms":0}');
INSERT INTO stayline.journal VALUES (1, 9, 1, 1798879472014, 1, 'acme', 'AgentSaid', '{"reply":1,"text":"You said: "}');
INSERT INTO stayline.journal VALUES (1, 10, 1, 1798879472094, 1, 'acme', 'AgentSaid', '{"reply":1,"text":"First question."}');
INSERT INTO stayline.journal VALUES (1, 11, 1, 1798879472094, 1, 'acme', 'ReplyEnded', '{"reply":1,"outcome":"complete","text":"You said: First question.","began_at_ms":1798879471854}');
INSERT INTO stayline.journal VALUES (1, 12, 1, 1798879472094, 1, 'acme', 'TurnEnded', '{"turn":1,"outcome":"ok","reason":null,"text":"You said: First question.","commands":[],"latency_ms":204,"stages_ms":{"listen":64,"think":15,"clause":0,"speak":0},"input_at_ms":1798879471650,"usage":{"input_tokens":23,"output_tokens":7,"estimated_requests":1,"characters":24,"audio_in_ms":316,"audio_out_ms":240}}');
INSERT INTO stayline.journal VALUES (1, 13, 1, 1798879472099, 1, 'acme', 'StatusChanged', '{"status":"stopping","reason":"requested","stages":[],"command":"cmd_bc3492757b56106b","usage":{}}');
INSERT INTO stayline.journal VALUES (1, 14, 1, 1798879472100, 1, 'acme', 'StatusChanged', '{"status":"stopped","reason":"requested","stages":[],"command":null,"usage":{}}');
INSERT INTO stayline.journal VALUES (1, 15, 1, 1798879472100, 1, 'acme', 'CallerLeft', '{"dropped":false}');
INSERT INTO stayline.journal VALUES (2, 1, 0, 1798879474202, 1, 'acme', 'SessionCreated', '{"spec":{"agent":{"extends":null,"app":null,"instructions":"You are a helpful voice assistant. Answer in one or two short, plain sentences.","greeting":"","failure_message":"","language":"en","text_only":true,"listen":[{"provider":"stayline.testing:ScriptedListen","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"lines":["First question.","Second question."]}],"think":[{"provider":"openai","base_url":null,"api_key":"sealed:f9ac68c4e29cd560","headers":{},"timeout":null,"extra":{},"model":"stand-in"}],"speak":[{"provider":"stayline.testing:ScriptedSpeak","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"word_ms":60}],"model":[],"tools":[],"mcp_servers":[],"require_approval":[],"approval_timeout":3600.0,"keyterms":[],"turn":{"silence_ms":200,"adaptive":true,"min_silence_ms":null,"max_silence_ms":null,"push_to_talk":false,"min_speech_ms":96,"threshold":0.5,"interrupt_on":"words","keywords":[],"overlap":"answer_later"},"filler":null,"reminder":null,"end_call":false,"goodbye":"","transfers":{},"sensitive":[],"record":false,"keypad":{"end_key":"#","timeout_ms":2000,"max_keys":64,"sensitive":false},"max_history":100,"workspace":null},"conversation":true,"workspace":null,"phone":null,"name":"paused","labels":{},"channel":null,"agent_uid":null,"remote_uids":[],"preset":[],"history":[],"variables":{},"metadata":{},"idle_timeout":0.0,"stop_on_hang_up":false,"max_duration":0.0,"reconnect_timeout":120.0,"pause_timeout":0.0},"node":""}');
INSERT INTO stayline.journal VALUES (2, 2, 1, 1798879474207, 1, 'acme', 'StatusChanged', '{"status":"starting","reason":null,"stages":[],"command":"cmd_11191f9320010994","usage":{}}');
INSERT INTO stayline.journal VALUES (2, 3, 1, 1798879474218, 1, 'acme', 'StatusChanged', '{"status":"running","reason":null,"stages":[{"role":"think","provider":"openai","model":"stand-in","stands_in_for":null}],"command":null,"usage":{}}');
INSERT INTO stayline.journal VALUES (2, 4, 1, 1798879474222, 1, 'acme', 'RequestQueued', '{"command":"cmd_e61ae92ec2d205ba","kind":"think","text":"Remember Zanzibar","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO stayline.journal VALUES (2, 5, 1, 1798879474222, 1, 'acme', 'TurnStarted', '{"turn":1,"cause":"text","commands":["cmd_e61ae92ec2d205ba"],"script":null,"interruptable":true,"note":null,"spoke_from_ms":null,"spoke_until_ms":null}');
INSERT INTO stayline.journal VALUES (2, 6, 1, 1798879474222, 1, 'acme', 'UserSaid', '{"turn":1,"text":"Remember Zanzibar","audio_ms":null,"sensitive":false}');
INSERT INTO stayline.journal VALUES (2, 7, 1, 1798879474222, 1, 'acme', 'ReplyStarted', '{"reply":1,"turn":1,"by_model":true,"filler":false,"reports":0,"continues":false}');
INSERT INTO stayline.journal VALUES (2, 8, 1, 1798879474228, 1, 'acme', 'AgentSaid', '{"reply":1,"text":"Noted."}');
INSERT INTO stayline.journal VALUES (2, 9, 1, 1798879474228, 1, 'acme', 'ReplyEnded', '{"reply":1,"outcome":"complete","text":"Noted.","began_at_ms":1798879474228}');
INSERT INTO stayline.journal VALUES (2, 10, 1, 1798879474228, 1, 'acme', 'TurnEnded', '{"turn":1,"outcome":"ok","reason":null,"text":"Noted.","commands":["cmd_e61ae92ec2d205ba"],"latency_ms":6,"stages_ms":{"think":6,"clause":0},"input_at_ms":1798879474222,"usage":{"input_tokens":24,"output_tokens":2,"estimated_requests":1}}');
INSERT INTO stayline.journal VALUES (2, 11, 1, 1798879474249, 1, 'acme', 'StatusChanged', '{"status":"paused","reason":"requested","stages":[],"command":"cmd_9847bec5394d3f1c","usage":{}}');
INSERT INTO stayline.journal VALUES (3, 2, 1, 1798879474255, 1, 'acme', 'StatusChanged', '{"status":"starting","reason":null,"stages":[],"command":"cmd_a3aaf884731fdcf9","usage":{}}');
INSERT INTO stayline.journal VALUES (3, 1, 0, 1798879474252, 1, 'acme', 'SessionCreated', '{"spec":{"agent":{"extends":"shop","app":null,"instructions":"You are a helpful voice assistant. Answer in one or two short, plain sentences.","greeting":"","failure_message":"","language":"en","text_only":true,"listen":[{"provider":"stayline.testing:ScriptedListen","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"lines":["First question.","Second question."]}],"think":[{"provider":"stayline.testing:ScriptedThink","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"replies":{"pay":{"tool":"charge","arguments":{"pin":"pin-7391","cents":5}}}}],"speak":[{"provider":"stayline.testing:ScriptedSpeak","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"word_ms":60}],"model":[],"tools":[{"name":"orders","description":"","parameters":{"type":"object","properties":{}},"executor":"worker","http":{"url":"https://api.example.com/orders?key=url-key-5521","method":"POST","headers":{"authorization":"sealed:4234de2206783def"},"body":{"token":"body-key-8830"}},"approval":false,"sensitive":[],"timeout":30.0},{"name":"charge","description":"","parameters":{"type":"object","properties":{}},"executor":"controller","http":null,"approval":false,"sensitive":["pin"],"timeout":30.0}],"mcp_servers":[],"require_approval":[],"approval_timeout":3600.0,"keyterms":[],"turn":{"silence_ms":200,"adaptive":true,"min_silence_ms":null,"max_silence_ms":null,"push_to_talk":false,"min_speech_ms":96,"threshold":0.5,"interrupt_on":"words","keywords":[],"overlap":"answer_later"},"filler":null,"reminder":null,"end_call":false,"goodbye":"","transfers":{},"sensitive":[],"record":false,"keypad":{"end_key":"#","timeout_ms":2000,"max_keys":64,"sensitive":false},"max_history":100,"workspace":null},"conversation":true,"workspace":null,"phone":null,"name":"secrets","labels":{},"channel":null,"agent_uid":null,"remote_uids":[],"preset":[],"history":[],"variables":{"login":"login-key-4417","city":"Lyon"},"metadata":{},"idle_timeout":300.0,"stop_on_hang_up":false,"max_duration":0.0,"reconnect_timeout":120.0,"pause_timeout":86400.0},"node":""}');
INSERT INTO stayline.journal VALUES (3, 3, 1, 1798879474256, 1, 'acme', 'StatusChanged', '{"status":"running","reason":null,"stages":[{"role":"think","provider":"ScriptedThink","model":null,"stands_in_for":null}],"command":null,"usage":{}}');
INSERT INTO stayline.journal VALUES (3, 4, 1, 1798879474259, 1, 'acme', 'RequestQueued', '{"command":"cmd_76abdc9dd33ee8d4","kind":"think","text":"My card is 4242 4242 4242 4242","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO stayline.journal VALUES (3, 5, 1, 1798879474259, 1, 'acme', 'TurnStarted', '{"turn":1,"cause":"text","commands":["cmd_76abdc9dd33ee8d4"],"script":null,"interruptable":true,"note":null,"spoke_from_ms":null,"spoke_until_ms":null}');
INSERT INTO stayline.journal VALUES (3, 6, 1, 1798879474259, 1, 'acme', 'UserSaid', '{"turn":1,"text":"My card is 4242 4242 4242 4242","audio_ms":null,"sensitive":false}');
INSERT INTO stayline.journal VALUES (3, 7, 1, 1798879474259, 1, 'acme', 'ReplyStarted', '{"reply":1,"turn":1,"by_model":true,"filler":false,"reports":0,"continues":false}');
INSERT INTO stayline.journal VALUES (3, 8, 1, 1798879474260, 1, 'acme', 'AgentSaid', '{"reply":1,"text":"You said: "}');
INSERT INTO stayline.journal VALUES (3, 9, 1, 1798879474260, 1, 'acme', 'AgentSaid', '{"reply":1,"text":"My card is 4242 4242 4242 4242"}');
INSERT INTO stayline.journal VALUES (3, 10, 1, 1798879474260, 1, 'acme', 'ReplyEnded', '{"reply":1,"outcome":"complete","text":"You said: My card is 4242 4242 4242 4242","began_at_ms":1798879474260}');
INSERT INTO stayline.journal VALUES (3, 11, 1, 1798879474260, 1, 'acme', 'TurnEnded', '{"turn":1,"outcome":"ok","reason":null,"text":"You said: My card is 4242 4242 4242 4242","commands":["cmd_76abdc9dd33ee8d4"],"latency_ms":1,"stages_ms":{"think":1,"clause":0},"input_at_ms":1798879474259,"usage":{"input_tokens":45,"output_tokens":10,"estimated_requests":1}}');
INSERT INTO stayline.journal VALUES (3, 12, 1, 1798879474272, 1, 'acme', 'RequestQueued', '{"command":"cmd_ec714670e0bf29a5","kind":"think","text":"pay","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO stayline.journal VALUES (3, 13, 1, 1798879474272, 1, 'acme', 'TurnStarted', '{"turn":2,"cause":"text","commands":["cmd_ec714670e0bf29a5"],"script":null,"interruptable":true,"note":null,"spoke_from_ms":null,"spoke_until_ms":null}');
INSERT INTO stayline.journal VALUES (3, 14, 1, 1798879474272, 1, 'acme', 'UserSaid', '{"turn":2,"text":"pay","audio_ms":null,"sensitive":false}');
INSERT INTO stayline.journal VALUES (3, 15, 1, 1798879474272, 1, 'acme', 'ReplyStarted', '{"reply":2,"turn":2,"by_model":true,"filler":false,"reports":0,"continues":false}');
INSERT INTO stayline.journal VALUES (3, 16, 1, 1798879474273, 1, 'acme', 'ToolStarted', '{"call_id":"call_d7b34d17478a340728d3_1","reply":2,"name":"charge","arguments":"{\"pin\": \"pin-7391\", \"cents\": 5}","ref":"","executor":"controller","timeout_ms":30000,"runner":"","task_id":"","sensitive":["pin"]}');
INSERT INTO stayline.journal VALUES (3, 17, 1, 1798879474273, 1, 'acme', 'ReplyEnded', '{"reply":2,"outcome":"complete","text":"","began_at_ms":null}');
INSERT INTO stayline.journal VALUES (3, 18, 1, 1798879474275, 1, 'acme', 'ToolFinished', '{"call_id":"call_d7b34d17478a340728d3_1","name":"charge","executor":"controller","outcome":"ok","result":"{\"paid\": true}","late":false,"sensitive":["pin"]}');
INSERT INTO stayline.journal VALUES (3, 19, 1, 1798879474275, 1, 'acme', 'ReplyStarted', '{"reply":3,"turn":2,"by_model":true,"filler":false,"reports":1,"continues":false}');
INSERT INTO stayline.journal VALUES (3, 20, 1, 1798879474276, 1, 'acme', 'AgentSaid', '{"reply":3,"text":"You said: "}');
INSERT INTO stayline.journal VALUES (3, 21, 1, 1798879474276, 1, 'acme', 'AgentSaid', '{"reply":3,"text":"{\"paid\": true}"}');
INSERT INTO stayline.journal VALUES (3, 22, 1, 1798879474276, 1, 'acme', 'ReplyEnded', '{"reply":3,"outcome":"complete","text":"You said: {\"paid\": true}","began_at_ms":1798879474276}');
INSERT INTO stayline.journal VALUES (3, 23, 1, 1798879474276, 1, 'acme', 'TurnEnded', '{"turn":2,"outcome":"ok","reason":null,"text":"You said: {\"paid\": true}","commands":["cmd_ec714670e0bf29a5"],"latency_ms":4,"stages_ms":{"tools":2,"think":0,"clause":0},"input_at_ms":1798879474272,"usage":{"input_tokens":115,"output_tokens":14,"estimated_requests":2}}');
INSERT INTO stayline.journal VALUES (3, 24, 1, 1798879474282, 1, 'acme', 'StatusChanged', '{"status":"stopping","reason":"requested","stages":[],"command":"cmd_8719ed7de69a3c1a","usage":{}}');
INSERT INTO stayline.journal VALUES (3, 25, 1, 1798879474282, 1, 'acme', 'StatusChanged', '{"status":"stopped","reason":"requested","stages":[],"command":null,"usage":{}}');
INSERT INTO stayline.migrations VALUES (1, '2027-01-02 08:44:21.680782+00');
INSERT INTO stayline.migrations VALUES (2, '2027-01-02 08:44:21.680782+00');
INSERT INTO stayline.migrations VALUES (3, '2027-01-02 08:44:21.680782+00');
INSERT INTO stayline.notes VALUES ('api key', '2c21b53f9994', 'acme', 0, '{"id": "2c21b53f9994", "project": "acme", "name": "kept", "sha256": "f1994c8233c7f56762c42d5f2b765aeb2cac010f67989d598a5bd7f47b2c5de8", "created_at_ms": 1798879463423, "revoked_at_ms": null, "version": 1}');
INSERT INTO stayline.notes VALUES ('api key', 'c924d8b9be19', 'acme', 0, '{"id": "c924d8b9be19", "project": "acme", "name": "revoked", "sha256": "92222d96a1caa30c0df44646fab36b0a17d8f58860c87ccd04f7b987c744e3c7", "created_at_ms": 1798879466007, "revoked_at_ms": 1798879468498, "version": 1}');
INSERT INTO stayline.notes VALUES ('started by', 'ses_b19b667fdf5bbf3f5e2d', 'acme', 1798879531190, '{"version": 1, "key": "2c21b53f9994"}');
INSERT INTO stayline.notes VALUES ('started by', 'ses_64ecbafcfe0934ba39c0', 'acme', 1798879534207, '{"version": 1, "key": "2c21b53f9994"}');
INSERT INTO stayline.notes VALUES ('started by', 'ses_d7b34d17478a340728d3', 'acme', 1798879534255, '{"version": 1, "key": "2c21b53f9994"}');
INSERT INTO stayline.sealed_keys VALUES (2, 'sealed:f9ac68c4e29cd560', 'acme', '\x808bb9be7cdfc292f2188c645d3c50e19039c04d26775a24a9f69b5d970c887da9f68f2e08d99f4ad895');
INSERT INTO stayline.sealed_keys VALUES (3, 'sealed:4234de2206783def', 'acme', '\xb26ed4905e7d4fd18b0a881ea65c16bfa46f2a1e3e4168ed9c9c39d8b77ed4840162de1bfd3207f200a1dd451d2454d2ef5815b0f683');
INSERT INTO stayline.sessions OVERRIDING SYSTEM VALUE VALUES (1, 'ses_b19b667fdf5bbf3f5e2d', 'acme', 'recorded', NULL, '{}', 'stopped', 1798879471176, 1798879471190, 1798879472100, 15, 1, 'wrk_14522_3d1abc30@127.0.0.1:34799', 1798879487100);
INSERT INTO stayline.sessions OVERRIDING SYSTEM VALUE VALUES (3, 'ses_d7b34d17478a340728d3', 'acme', 'secrets', NULL, '{}', 'stopped', 1798879474252, 1798879474255, 1798879474282, 25, 1, 'wrk_14522_3d1abc30@127.0.0.1:34799', 1798879489282);
INSERT INTO stayline.sessions OVERRIDING SYSTEM VALUE VALUES (2, 'ses_64ecbafcfe0934ba39c0', 'acme', 'paused', NULL, '{}', 'paused', 1798879474202, 1798879474207, NULL, 11, 1, 'wrk_14522_3d1abc30@127.0.0.1:34799', 0);
INSERT INTO stayline.words VALUES (3761031997, 1);
INSERT INTO stayline.words VALUES (360615063, 1);
INSERT INTO stayline.words VALUES (3401445394, 1);
INSERT INTO stayline.words VALUES (3908703815, 1);
INSERT INTO stayline.words VALUES (1839524966, 2);
INSERT INTO stayline.words VALUES (3307533166, 2);
INSERT INTO stayline.words VALUES (96944523, 2);
INSERT INTO stayline.words VALUES (299207234, 3);
INSERT INTO stayline.words VALUES (1453041340, 3);
INSERT INTO stayline.words VALUES (3525479078, 3);
INSERT INTO stayline.words VALUES (232665586, 3);
INSERT INTO stayline.words VALUES (3908703815, 3);
INSERT INTO stayline.words VALUES (3401445394, 3);
INSERT INTO stayline.words VALUES (1381607992, 3);
INSERT INTO stayline.words VALUES (4199528873, 3);
INSERT INTO stayline.words VALUES (4198325788, 3);
INSERT INTO stayline.workers VALUES ('wrk_14522_3d1abc30@127.0.0.1:34799', 'nod_e044d156190c', 1798879471939);
SELECT pg_catalog.setval('stayline.sessions_number_seq', 3, true);
ALTER TABLE ONLY stayline.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (session, seq);
ALTER TABLE ONLY stayline.labels
    ADD CONSTRAINT labels_pkey PRIMARY KEY (project, key, value, session);
ALTER TABLE ONLY stayline.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY stayline.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (kind, key);
ALTER TABLE ONLY stayline.sealed_keys
    ADD CONSTRAINT sealed_keys_pkey PRIMARY KEY (session, ref);
ALTER TABLE ONLY stayline.sessions
    ADD CONSTRAINT sessions_id_key UNIQUE (id);
ALTER TABLE ONLY stayline.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (number);
ALTER TABLE ONLY stayline.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY (session);
ALTER TABLE ONLY stayline.words
    ADD CONSTRAINT words_pkey PRIMARY KEY (word, session);
ALTER TABLE ONLY stayline.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (name);
CREATE INDEX labels_by_session ON stayline.labels USING btree (session);
CREATE INDEX notes_by_due ON stayline.notes USING btree (kind, due_at_ms);
CREATE INDEX sessions_by_channel ON stayline.sessions USING btree (project, channel, number) WHERE (channel IS NOT NULL);
CREATE INDEX sessions_by_creation ON stayline.sessions USING btree (project, created_at_ms);
CREATE INDEX sessions_by_end ON stayline.sessions USING btree (COALESCE(stopped_at_ms, created_at_ms)) WHERE (status = ANY (ARRAY['idle'::text, 'stopped'::text, 'error'::text]));
CREATE INDEX sessions_by_name ON stayline.sessions USING btree (project, name, number) WHERE (name IS NOT NULL);
CREATE INDEX sessions_by_owner ON stayline.sessions USING btree (owner) WHERE (owner IS NOT NULL);
CREATE INDEX sessions_by_project ON stayline.sessions USING btree (project, number);
CREATE INDEX sessions_by_status ON stayline.sessions USING btree (project, status, number);
CREATE INDEX words_by_session ON stayline.words USING btree (session);
ALTER TABLE ONLY stayline.journal
    ADD CONSTRAINT journal_session_fkey FOREIGN KEY (session) REFERENCES stayline.sessions(number) ON DELETE CASCADE;
ALTER TABLE ONLY stayline.labels
    ADD CONSTRAINT labels_session_fkey FOREIGN KEY (session) REFERENCES stayline.sessions(number) ON DELETE CASCADE;
ALTER TABLE ONLY stayline.sealed_keys
    ADD CONSTRAINT sealed_keys_session_fkey FOREIGN KEY (session) REFERENCES stayline.sessions(number) ON DELETE CASCADE;
ALTER TABLE ONLY stayline.snapshots
    ADD CONSTRAINT snapshots_session_fkey FOREIGN KEY (session) REFERENCES stayline.sessions(number) ON DELETE CASCADE;
ALTER TABLE ONLY stayline.words
    ADD CONSTRAINT words_session_fkey FOREIGN KEY (session) REFERENCES stayline.sessions(number) ON DELETE CASCADE;
