BEGIN TRANSACTION;
CREATE TABLE journal (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        project TEXT NOT NULL,
        epoch INTEGER NOT NULL,
        at_ms INTEGER NOT NULL,
        kind TEXT NOT NULL,
        version INTEGER NOT NULL,
        data TEXT NOT NULL,
        PRIMARY KEY (session, seq)
    ) WITHOUT ROWID;
INSERT INTO "journal" VALUES(1,1,'acme',0,1798879454274,'SessionCreated',1,'{"spec":{"agent":{"extends":null,"app":null,"instructions":"You are a helpful voice assistant. Answer in one or two short, plain sentences.","greeting":"","failure_message":"","language":"en","text_only":false,"listen":[{"provider":"stayline.testing:ScriptedListen","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"lines":["First question.","Second question."]}],"think":[{"provider":"stayline.testing:ScriptedThink","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{}}],"speak":[{"provider":"stayline.testing:ScriptedSpeak","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"word_ms":60}],"model":[],"tools":[],"mcp_servers":[],"require_approval":[],"approval_timeout":3600.0,"keyterms":[],"turn":{"silence_ms":200,"adaptive":true,"min_silence_ms":null,"max_silence_ms":null,"push_to_talk":false,"min_speech_ms":96,"threshold":0.5,"interrupt_on":"words","keywords":[],"overlap":"answer_later"},"filler":null,"reminder":null,"end_call":false,"goodbye":"","transfers":{},"sensitive":[],"record":true,"keypad":{"end_key":"#","timeout_ms":2000,"max_keys":64,"sensitive":false},"max_history":100,"workspace":null},"conversation":true,"workspace":null,"phone":null,"name":"recorded","labels":{},"channel":null,"agent_uid":null,"remote_uids":[],"preset":[],"history":[],"variables":{},"metadata":{},"idle_timeout":300.0,"stop_on_hang_up":false,"max_duration":0.0,"reconnect_timeout":120.0,"pause_timeout":86400.0},"node":""}');
INSERT INTO "journal" VALUES(1,2,'acme',1,1798879454296,'StatusChanged',1,'{"status":"starting","reason":null,"stages":[],"command":"cmd_9c3b55cb80047e91","usage":{}}');
INSERT INTO "journal" VALUES(1,3,'acme',1,1798879454298,'StatusChanged',1,'{"status":"running","reason":null,"stages":[{"role":"listen","provider":"ScriptedListen","model":null,"stands_in_for":null},{"role":"think","provider":"ScriptedThink","model":null,"stands_in_for":null},{"role":"speak","provider":"ScriptedSpeak","model":null,"stands_in_for":null}],"command":null,"usage":{}}');
INSERT INTO "journal" VALUES(1,4,'acme',1,1798879454303,'CallerJoined',1,'{"instance":"cli_85199dd2c81fb752"}');
INSERT INTO "journal" VALUES(1,5,'acme',1,1798879454944,'TurnStarted',1,'{"turn":1,"cause":"voice","commands":[],"script":null,"interruptable":true,"note":null,"spoke_from_ms":1798879454424,"spoke_until_ms":1798879454739}');
INSERT INTO "journal" VALUES(1,6,'acme',1,1798879454944,'UserSaid',1,'{"turn":1,"text":"First question.","audio_ms":604,"sensitive":false}');
INSERT INTO "journal" VALUES(1,7,'acme',1,1798879454944,'ReplyStarted',1,'{"reply":1,"turn":1,"by_model":true,"filler":false,"reports":0,"continues":false}');
INSERT INTO "journal" VALUES(1,8,'acme',1,1798879454944,'ReplyWritten',1,'{"reply":1,"first":0,"clauses":[["You said: ",0,120,[40,120]],["First question.",120,240,[160,240]]],"whole":true,"heard_ms":0}');
INSERT INTO "journal" VALUES(1,9,'acme',1,1798879455113,'AgentSaid',1,'{"reply":1,"text":"You said: "}');
INSERT INTO "journal" VALUES(1,10,'acme',1,1798879455173,'AgentSaid',1,'{"reply":1,"text":"First question."}');
INSERT INTO "journal" VALUES(1,11,'acme',1,1798879455173,'ReplyEnded',1,'{"reply":1,"outcome":"complete","text":"You said: First question.","began_at_ms":1798879454945}');
INSERT INTO "journal" VALUES(1,12,'acme',1,1798879455173,'TurnEnded',1,'{"turn":1,"outcome":"ok","reason":null,"text":"You said: First question.","commands":[],"latency_ms":206,"stages_ms":{"listen":64,"think":15,"clause":0,"speak":0},"input_at_ms":1798879454739,"usage":{"input_tokens":23,"output_tokens":7,"estimated_requests":1,"characters":24,"audio_in_ms":315,"audio_out_ms":240}}');
INSERT INTO "journal" VALUES(1,13,'acme',1,1798879455178,'StatusChanged',1,'{"status":"stopping","reason":"requested","stages":[],"command":"cmd_bab52951be7224a1","usage":{}}');
INSERT INTO "journal" VALUES(1,14,'acme',1,1798879455179,'StatusChanged',1,'{"status":"stopped","reason":"requested","stages":[],"command":null,"usage":{}}');
INSERT INTO "journal" VALUES(1,15,'acme',1,1798879455179,'CallerLeft',1,'{"dropped":false}');
INSERT INTO "journal" VALUES(2,1,'acme',0,1798879457299,'SessionCreated',1,'{"spec":{"agent":{"extends":null,"app":null,"instructions":"You are a helpful voice assistant. Answer in one or two short, plain sentences.","greeting":"","failure_message":"","language":"en","text_only":true,"listen":[{"provider":"stayline.testing:ScriptedListen","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"lines":["First question.","Second question."]}],"think":[{"provider":"openai","base_url":null,"api_key":"sealed:edb933d5214cca2b","headers":{},"timeout":null,"extra":{},"model":"stand-in"}],"speak":[{"provider":"stayline.testing:ScriptedSpeak","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"word_ms":60}],"model":[],"tools":[],"mcp_servers":[],"require_approval":[],"approval_timeout":3600.0,"keyterms":[],"turn":{"silence_ms":200,"adaptive":true,"min_silence_ms":null,"max_silence_ms":null,"push_to_talk":false,"min_speech_ms":96,"threshold":0.5,"interrupt_on":"words","keywords":[],"overlap":"answer_later"},"filler":null,"reminder":null,"end_call":false,"goodbye":"","transfers":{},"sensitive":[],"record":false,"keypad":{"end_key":"#","timeout_ms":2000,"max_keys":64,"sensitive":false},"max_history":100,"workspace":null},"conversation":true,"workspace":null,"phone":null,"name":"paused","labels":{},"channel":null,"agent_uid":null,"remote_uids":[],"preset":[],"history":[],"variables":{},"metadata":{},"idle_timeout":0.0,"stop_on_hang_up":false,"max_duration":0.0,"reconnect_timeout":120.0,"pause_timeout":0.0},"node":""}');
INSERT INTO "journal" VALUES(2,2,'acme',1,1798879457302,'StatusChanged',1,'{"status":"starting","reason":null,"stages":[],"command":"cmd_1385cb77658d3c08","usage":{}}');
INSERT INTO "journal" VALUES(2,3,'acme',1,1798879457314,'StatusChanged',1,'{"status":"running","reason":null,"stages":[{"role":"think","provider":"openai","model":"stand-in","stands_in_for":null}],"command":null,"usage":{}}');
INSERT INTO "journal" VALUES(2,4,'acme',1,1798879457319,'RequestQueued',1,'{"command":"cmd_51245af5f884aecd","kind":"think","text":"Remember Zanzibar","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO "journal" VALUES(2,5,'acme',1,1798879457319,'TurnStarted',1,'{"turn":1,"cause":"text","commands":["cmd_51245af5f884aecd"],"script":null,"interruptable":true,"note":null,"spoke_from_ms":null,"spoke_until_ms":null}');
INSERT INTO "journal" VALUES(2,6,'acme',1,1798879457319,'UserSaid',1,'{"turn":1,"text":"Remember Zanzibar","audio_ms":null,"sensitive":false}');
INSERT INTO "journal" VALUES(2,7,'acme',1,1798879457319,'ReplyStarted',1,'{"reply":1,"turn":1,"by_model":true,"filler":false,"reports":0,"continues":false}');
INSERT INTO "journal" VALUES(2,8,'acme',1,1798879457326,'AgentSaid',1,'{"reply":1,"text":"Noted."}');
INSERT INTO "journal" VALUES(2,9,'acme',1,1798879457326,'ReplyEnded',1,'{"reply":1,"outcome":"complete","text":"Noted.","began_at_ms":1798879457326}');
INSERT INTO "journal" VALUES(2,10,'acme',1,1798879457326,'TurnEnded',1,'{"turn":1,"outcome":"ok","reason":null,"text":"Noted.","commands":["cmd_51245af5f884aecd"],"latency_ms":7,"stages_ms":{"think":6,"clause":0},"input_at_ms":1798879457319,"usage":{"input_tokens":24,"output_tokens":2,"estimated_requests":1}}');
INSERT INTO "journal" VALUES(2,11,'acme',1,1798879457348,'StatusChanged',1,'{"status":"paused","reason":"requested","stages":[],"command":"cmd_10f44a216052c4d5","usage":{}}');
INSERT INTO "journal" VALUES(3,1,'acme',0,1798879457351,'SessionCreated',1,'{"spec":{"agent":{"extends":"shop","app":null,"instructions":"You are a helpful voice assistant. Answer in one or two short, plain sentences.","greeting":"","failure_message":"","language":"en","text_only":true,"listen":[{"provider":"stayline.testing:ScriptedListen","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"lines":["First question.","Second question."]}],"think":[{"provider":"stayline.testing:ScriptedThink","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"replies":{"pay":{"tool":"charge","arguments":{"pin":"pin-7391","cents":5}}}}],"speak":[{"provider":"stayline.testing:ScriptedSpeak","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"word_ms":60}],"model":[],"tools":[{"name":"orders","description":"","parameters":{"type":"object","properties":{}},"executor":"worker","http":{"url":"https://api.example.com/orders?key=url-key-5521","method":"POST","headers":{"authorization":"sealed:0d6acb59980f87f8"},"body":{"token":"body-key-8830"}},"approval":false,"sensitive":[],"timeout":30.0},{"name":"charge","description":"","parameters":{"type":"object","properties":{}},"executor":"controller","http":null,"approval":false,"sensitive":["pin"],"timeout":30.0}],"mcp_servers":[],"require_approval":[],"approval_timeout":3600.0,"keyterms":[],"turn":{"silence_ms":200,"adaptive":true,"min_silence_ms":null,"max_silence_ms":null,"push_to_talk":false,"min_speech_ms":96,"threshold":0.5,"interrupt_on":"words","keywords":[],"overlap":"answer_later"},"filler":null,"reminder":null,"end_call":false,"goodbye":"","transfers":{},"sensitive":[],"record":false,"keypad":{"end_key":"#","timeout_ms":2000,"max_keys":64,"sensitive":false},"max_history":100,"workspace":null},"conversation":true,"workspace":null,"phone":null,"name":"secrets","labels":{},"channel":null,"agent_uid":null,"remote_uids":[],"preset":[],"history":[],"variables":{"login":"login-key-4417","city":"Lyon"},"metadata":{},"idle_timeout":300.0,"stop_on_hang_up":false,"max_duration":0.0,"reconnect_timeout":120.0,"pause_timeout":86400.0},"node":""}');
INSERT INTO "journal" VALUES(3,2,'acme',1,1798879457354,'StatusChanged',1,'{"status":"starting","reason":null,"stages":[],"command":"cmd_5f621f0c6e9c7f68","usage":{}}');
INSERT INTO "journal" VALUES(3,3,'acme',1,1798879457355,'StatusChanged',1,'{"status":"running","reason":null,"stages":[{"role":"think","provider":"ScriptedThink","model":null,"stands_in_for":null}],"command":null,"usage":{}}');
INSERT INTO "journal" VALUES(3,4,'acme',1,1798879457358,'RequestQueued',1,'{"command":"cmd_5abf7d2ed5b0fa3b","kind":"think","text":"My card is 4242 4242 4242 4242","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO "journal" VALUES(3,5,'acme',1,1798879457358,'TurnStarted',1,'{"turn":1,"cause":"text","commands":["cmd_5abf7d2ed5b0fa3b"],"script":null,"interruptable":true,"note":null,"spoke_from_ms":null,"spoke_until_ms":null}');
INSERT INTO "journal" VALUES(3,6,'acme',1,1798879457358,'UserSaid',1,'{"turn":1,"text":"My card is 4242 4242 4242 4242","audio_ms":null,"sensitive":false}');
INSERT INTO "journal" VALUES(3,7,'acme',1,1798879457358,'ReplyStarted',1,'{"reply":1,"turn":1,"by_model":true,"filler":false,"reports":0,"continues":false}');
INSERT INTO "journal" VALUES(3,8,'acme',1,1798879457359,'AgentSaid',1,'{"reply":1,"text":"You said: "}');
INSERT INTO "journal" VALUES(3,9,'acme',1,1798879457359,'AgentSaid',1,'{"reply":1,"text":"My card is 4242 4242 4242 4242"}');
INSERT INTO "journal" VALUES(3,10,'acme',1,1798879457359,'ReplyEnded',1,'{"reply":1,"outcome":"complete","text":"You said: My card is 4242 4242 4242 4242","began_at_ms":1798879457359}');
INSERT INTO "journal" VALUES(3,11,'acme',1,1798879457359,'TurnEnded',1,'{"turn":1,"outcome":"ok","reason":null,"text":"You said: My card is 4242 4242 4242 4242","commands":["cmd_5abf7d2ed5b0fa3b"],"latency_ms":1,"stages_ms":{"think":0,"clause":1},"input_at_ms":1798879457358,"usage":{"input_tokens":45,"output_tokens":10,"estimated_requests":1}}');
INSERT INTO "journal" VALUES(3,12,'acme',1,1798879457373,'RequestQueued',1,'{"command":"cmd_04a067b61c2c3b9f","kind":"think","text":"pay","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO "journal" VALUES(3,13,'acme',1,1798879457373,'TurnStarted',1,'{"turn":2,"cause":"text","commands":["cmd_04a067b61c2c3b9f"],"script":null,"interruptable":true,"note":null,"spoke_from_ms":null,"spoke_until_ms":null}');
INSERT INTO "journal" VALUES(3,14,'acme',1,1798879457373,'UserSaid',1,'{"turn":2,"text":"pay","audio_ms":null,"sensitive":false}');
INSERT INTO "journal" VALUES(3,15,'acme',1,1798879457373,'ReplyStarted',1,'{"reply":2,"turn":2,"by_model":true,"filler":false,"reports":0,"continues":false}');
INSERT INTO "journal" VALUES(3,16,'acme',1,1798879457373,'ToolStarted',1,'{"call_id":"call_f0cc14df6b63bd2d0c82_1","reply":2,"name":"charge","arguments":"{\"pin\": \"pin-7391\", \"cents\": 5}","ref":"","executor":"controller","timeout_ms":30000,"runner":"","task_id":"","sensitive":["pin"]}');
INSERT INTO "journal" VALUES(3,17,'acme',1,1798879457373,'ReplyEnded',1,'{"reply":2,"outcome":"complete","text":"","began_at_ms":null}');
INSERT INTO "journal" VALUES(3,18,'acme',1,1798879457377,'ToolFinished',1,'{"call_id":"call_f0cc14df6b63bd2d0c82_1","name":"charge","executor":"controller","outcome":"ok","result":"{\"paid\": true}","late":false,"sensitive":["pin"]}');
INSERT INTO "journal" VALUES(3,19,'acme',1,1798879457377,'ReplyStarted',1,'{"reply":3,"turn":2,"by_model":true,"filler":false,"reports":1,"continues":false}');
INSERT INTO "journal" VALUES(3,20,'acme',1,1798879457377,'AgentSaid',1,'{"reply":3,"text":"You said: "}');
INSERT INTO "journal" VALUES(3,21,'acme',1,1798879457378,'AgentSaid',1,'{"reply":3,"text":"{\"paid\": true}"}');
INSERT INTO "journal" VALUES(3,22,'acme',1,1798879457378,'ReplyEnded',1,'{"reply":3,"outcome":"complete","text":"You said: {\"paid\": true}","began_at_ms":1798879457377}');
INSERT INTO "journal" VALUES(3,23,'acme',1,1798879457378,'TurnEnded',1,'{"turn":2,"outcome":"ok","reason":null,"text":"You said: {\"paid\": true}","commands":["cmd_04a067b61c2c3b9f"],"latency_ms":4,"stages_ms":{"tools":4,"think":0,"clause":0},"input_at_ms":1798879457373,"usage":{"input_tokens":115,"output_tokens":14,"estimated_requests":2}}');
INSERT INTO "journal" VALUES(3,24,'acme',1,1798879457385,'StatusChanged',1,'{"status":"stopping","reason":"requested","stages":[],"command":"cmd_57aebae8b8c93b1a","usage":{}}');
INSERT INTO "journal" VALUES(3,25,'acme',1,1798879457386,'StatusChanged',1,'{"status":"stopped","reason":"requested","stages":[],"command":null,"usage":{}}');
CREATE TABLE labels (
        project TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        PRIMARY KEY (project, key, value, session)
    ) WITHOUT ROWID;
CREATE TABLE notes (
        kind TEXT NOT NULL,
        key TEXT NOT NULL,
        project TEXT NOT NULL,
        due_at_ms INTEGER NOT NULL,
        data TEXT NOT NULL,
        PRIMARY KEY (kind, key)
    ) WITHOUT ROWID;
INSERT INTO "notes" VALUES('api key','62e5c52542f0','acme',0,'{"id": "62e5c52542f0", "project": "acme", "name": "revoked", "sha256": "4792144d6dccc1c07347ddefe6653af6335e902b2894c6d5b531bbef4878cf24", "created_at_ms": 1798879449087, "revoked_at_ms": 1798879451581, "version": 1}');
INSERT INTO "notes" VALUES('api key','ad3279f9fc57','acme',0,'{"id": "ad3279f9fc57", "project": "acme", "name": "kept", "sha256": "e231537a72acd6390f358c6b56d837d68bd48258c40b7cc4c7468b8da8698600", "created_at_ms": 1798879446666, "revoked_at_ms": null, "version": 1}');
INSERT INTO "notes" VALUES('started by','ses_4b7140e53a8b88f63ea5','acme',1798879514297,'{"version": 1, "key": "ad3279f9fc57"}');
INSERT INTO "notes" VALUES('started by','ses_e13f58214f30cdb3230a','acme',1798879517302,'{"version": 1, "key": "ad3279f9fc57"}');
INSERT INTO "notes" VALUES('started by','ses_f0cc14df6b63bd2d0c82','acme',1798879517354,'{"version": 1, "key": "ad3279f9fc57"}');
CREATE TABLE sealed_keys (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        ref TEXT NOT NULL,
        project TEXT NOT NULL,
        sealed BLOB NOT NULL,
        PRIMARY KEY (session, ref)
    ) WITHOUT ROWID
    ;
INSERT INTO "sealed_keys" VALUES(2,'sealed:edb933d5214cca2b','acme',X'C16F9D19B43B9A5B3CC9EB60204D1703DA3EC4B37E25D0F987D67B1CC48576B686C6E6FF4087713A55AD');
INSERT INTO "sealed_keys" VALUES(3,'sealed:0d6acb59980f87f8','acme',X'8EB4017D352B5B7C35B136E4E80FBFF96AF0BB98124C10FA768AE8C7F7F2F92815704430AD6102B39FCC01A06152649123E3ECBED0B1');
CREATE TABLE sessions (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        project TEXT NOT NULL,
        name TEXT,
        channel TEXT,
        labels TEXT NOT NULL,
        status TEXT NOT NULL,
        created_at_ms INTEGER NOT NULL,
        started_at_ms INTEGER,
        stopped_at_ms INTEGER,
        epoch INTEGER NOT NULL,
        owner TEXT,
        lease_until_ms INTEGER NOT NULL
    );
INSERT INTO "sessions" VALUES(1,'ses_4b7140e53a8b88f63ea5','acme','recorded',NULL,'{}','stopped',1798879454274,1798879454296,1798879455179,1,'wrk_13369_61fac4df',1798879470179);
INSERT INTO "sessions" VALUES(2,'ses_e13f58214f30cdb3230a','acme','paused',NULL,'{}','paused',1798879457299,1798879457302,NULL,1,'wrk_13369_61fac4df',0);
INSERT INTO "sessions" VALUES(3,'ses_f0cc14df6b63bd2d0c82','acme','secrets',NULL,'{}','stopped',1798879457351,1798879457354,1798879457386,1,'wrk_13369_61fac4df',1798879472386);
CREATE TABLE snapshots (
        session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        project TEXT NOT NULL,
        seq INTEGER NOT NULL,
        data BLOB NOT NULL
    );
CREATE TABLE words (
        word INTEGER NOT NULL,
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        PRIMARY KEY (word, session)
    ) WITHOUT ROWID;
INSERT INTO "words" VALUES(360615063,1);
INSERT INTO "words" VALUES(3401445394,1);
INSERT INTO "words" VALUES(3761031997,1);
INSERT INTO "words" VALUES(3908703815,1);
INSERT INTO "words" VALUES(96944523,2);
INSERT INTO "words" VALUES(1839524966,2);
INSERT INTO "words" VALUES(3307533166,2);
INSERT INTO "words" VALUES(232665586,3);
INSERT INTO "words" VALUES(299207234,3);
INSERT INTO "words" VALUES(1381607992,3);
INSERT INTO "words" VALUES(1453041340,3);
INSERT INTO "words" VALUES(3401445394,3);
INSERT INTO "words" VALUES(3525479078,3);
INSERT INTO "words" VALUES(3908703815,3);
INSERT INTO "words" VALUES(4198325788,3);
INSERT INTO "words" VALUES(4199528873,3);
CREATE TABLE workers (
        name TEXT PRIMARY KEY,
        node TEXT NOT NULL,
        seen_at_ms INTEGER NOT NULL
    ) WITHOUT ROWID
    ;
INSERT INTO "workers" VALUES('wrk_13369_61fac4df','nod_3b9fb1d66adb',1798879455155);
CREATE INDEX sessions_by_project ON sessions (project, number);
CREATE INDEX sessions_by_status ON sessions (project, status, number);
CREATE INDEX sessions_by_channel ON sessions (project, channel, number) WHERE channel NOT NULL;
CREATE INDEX sessions_by_owner ON sessions (owner) WHERE owner NOT NULL;
CREATE INDEX labels_by_session ON labels (session);
CREATE INDEX notes_by_due ON notes (kind, due_at_ms);
CREATE INDEX sessions_by_name ON sessions (project, name, number) WHERE name NOT NULL;
CREATE INDEX words_by_session ON words (session);
CREATE INDEX sessions_by_creation ON sessions (project, created_at_ms);
CREATE INDEX sessions_by_end ON sessions (coalesce(stopped_at_ms, created_at_ms))
        WHERE status IN ('idle', 'stopped', 'error')
    ;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('sessions',3);
COMMIT;
PRAGMA user_version = 4;
