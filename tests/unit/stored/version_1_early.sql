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
INSERT INTO "journal" VALUES(1,1,'default',0,1798879485267,'SessionCreated',1,'{"spec":{"agent":{"extends":null,"app":null,"instructions":"You are a helpful voice assistant. Answer in one or two short, plain sentences.","greeting":"","failure_message":"","language":"en","text_only":true,"listen":[],"think":[{"provider":"stayline.sdk._objects:ScriptedThink_1","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{}}],"speak":[],"model":[],"tools":[{"name":"book","description":"","parameters":{"properties":{},"type":"object"},"executor":"controller","http":null,"timeout":30.0}],"mcp_servers":[],"keyterms":[],"turn":{"silence_ms":500,"adaptive":true,"min_silence_ms":null,"max_silence_ms":null,"push_to_talk":false,"min_speech_ms":96,"threshold":0.5,"interrupt_on":"words","keywords":[],"overlap":"answer_later"},"filler":null,"reminder":null,"end_call":false,"goodbye":"","max_history":100,"workspace":null},"conversation":true,"workspace":null,"name":"kept","labels":{},"channel":null,"agent_uid":null,"remote_uids":[],"preset":[],"history":[],"variables":{},"metadata":{},"idle_timeout":300.0,"stop_on_hang_up":false,"max_duration":0.0,"pause_timeout":86400.0}}');
INSERT INTO "journal" VALUES(1,2,'default',1,1798879485276,'StatusChanged',1,'{"status":"starting","reason":null,"stages":[],"command":"cmd_9a2aa80892eaf863"}');
INSERT INTO "journal" VALUES(1,3,'default',1,1798879485277,'StatusChanged',1,'{"status":"running","reason":null,"stages":[{"role":"think","provider":"ScriptedThink","model":null,"stands_in_for":null}],"command":null}');
INSERT INTO "journal" VALUES(1,4,'default',1,1798879485280,'RequestQueued',1,'{"command":"cmd_eeceb4372f1e3806","kind":"think","text":"A table.","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO "journal" VALUES(1,5,'default',1,1798879485280,'TurnStarted',1,'{"turn":1,"cause":"text","commands":["cmd_eeceb4372f1e3806"],"script":null,"interruptable":true,"note":null}');
INSERT INTO "journal" VALUES(1,6,'default',1,1798879485280,'UserSaid',1,'{"turn":1,"text":"A table."}');
INSERT INTO "journal" VALUES(1,7,'default',1,1798879485280,'ReplyStarted',1,'{"reply":1,"turn":1,"by_model":true,"filler":false,"reports":[]}');
INSERT INTO "journal" VALUES(1,8,'default',1,1798879485281,'ToolStarted',1,'{"call_id":"call_31d24f6217df1d825c2a_1","reply":1,"name":"book","arguments":"{}","ref":"","executor":"controller","timeout_ms":30000}');
INSERT INTO "journal" VALUES(1,9,'default',1,1798879485281,'ReplyEnded',1,'{"reply":1,"outcome":"complete","text":""}');
INSERT INTO "journal" VALUES(1,10,'default',1,1798879485287,'ToolFinished',1,'{"call_id":"call_31d24f6217df1d825c2a_1","name":"book","executor":"controller","outcome":"ok","result":"ref 42","late":false}');
INSERT INTO "journal" VALUES(1,11,'default',1,1798879485287,'ReplyStarted',1,'{"reply":2,"turn":1,"by_model":true,"filler":false,"reports":["call_31d24f6217df1d825c2a_1"]}');
INSERT INTO "journal" VALUES(1,12,'default',1,1798879485288,'AgentSaid',1,'{"reply":2,"text":"You said: "}');
INSERT INTO "journal" VALUES(1,13,'default',1,1798879485288,'AgentSaid',1,'{"reply":2,"text":"ref 42"}');
INSERT INTO "journal" VALUES(1,14,'default',1,1798879485289,'ReplyEnded',1,'{"reply":2,"outcome":"complete","text":"You said: ref 42"}');
INSERT INTO "journal" VALUES(1,15,'default',1,1798879485289,'TurnEnded',1,'{"turn":1,"outcome":"ok","reason":null,"text":"You said: ref 42","commands":["cmd_eeceb4372f1e3806"],"latency_ms":8,"stages_ms":{"tools":6,"think":1,"clause":0}}');
INSERT INTO "journal" VALUES(1,16,'default',1,1798879485291,'RequestQueued',1,'{"command":"cmd_9ef6fecd3d1b63c3","kind":"think","text":"Bye","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO "journal" VALUES(1,17,'default',1,1798879485291,'TurnStarted',1,'{"turn":2,"cause":"text","commands":["cmd_9ef6fecd3d1b63c3"],"script":null,"interruptable":true,"note":null}');
INSERT INTO "journal" VALUES(1,18,'default',1,1798879485291,'UserSaid',1,'{"turn":2,"text":"Bye"}');
INSERT INTO "journal" VALUES(1,19,'default',1,1798879485291,'ReplyStarted',1,'{"reply":3,"turn":2,"by_model":true,"filler":false,"reports":[]}');
INSERT INTO "journal" VALUES(1,20,'default',1,1798879485291,'AgentSaid',1,'{"reply":3,"text":"You said: "}');
INSERT INTO "journal" VALUES(1,21,'default',1,1798879485292,'AgentSaid',1,'{"reply":3,"text":"Bye"}');
INSERT INTO "journal" VALUES(1,22,'default',1,1798879485292,'ReplyEnded',1,'{"reply":3,"outcome":"complete","text":"You said: Bye"}');
INSERT INTO "journal" VALUES(1,23,'default',1,1798879485292,'TurnEnded',1,'{"turn":2,"outcome":"ok","reason":null,"text":"You said: Bye","commands":["cmd_9ef6fecd3d1b63c3"],"latency_ms":0,"stages_ms":{"think":0,"clause":0}}');
INSERT INTO "journal" VALUES(1,24,'default',1,1798879485295,'StatusChanged',1,'{"status":"stopping","reason":"requested","stages":[],"command":"cmd_f3261e126ed97ade"}');
INSERT INTO "journal" VALUES(1,25,'default',1,1798879485295,'StatusChanged',1,'{"status":"stopped","reason":"requested","stages":[],"command":null}');
CREATE TABLE labels (
        project TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        PRIMARY KEY (project, key, value, session)
    ) WITHOUT ROWID;
CREATE TABLE sealed_keys (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        ref TEXT NOT NULL,
        project TEXT NOT NULL,
        sealed BLOB NOT NULL,
        PRIMARY KEY (session, ref)
    ) WITHOUT ROWID
    ;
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
INSERT INTO "sessions" VALUES(1,'ses_31d24f6217df1d825c2a','default','kept',NULL,'{}','stopped',1798879485267,1798879485276,1798879485295,1,NULL,1798879500295);
CREATE INDEX sessions_by_project ON sessions (project, number);
CREATE INDEX sessions_by_status ON sessions (project, status, number);
CREATE INDEX sessions_by_channel ON sessions (project, channel, number) WHERE channel NOT NULL;
CREATE INDEX sessions_by_owner ON sessions (owner) WHERE owner NOT NULL;
CREATE INDEX labels_by_session ON labels (session);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('sessions',1);
COMMIT;
PRAGMA user_version = 1;
