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
INSERT INTO "journal" VALUES(1,1,'default',0,1798205428992,'SessionCreated',1,'{"spec":{"agent":{"extends":null,"app":null,"instructions":"You are a helpful voice assistant. Answer in one or two short, plain sentences.","greeting":"Hello there, and welcome.","failure_message":"","language":"en","text_only":false,"listen":[{"provider":"stayline.testing:ScriptedListen","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"lines":["A table."]}],"think":[{"provider":"stayline.testing:ScriptedThink","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"replies":{"table":{"tool":"book","arguments":{"seats":2}},"fail":{"error":"no luck"}}}],"speak":[{"provider":"stayline.testing:ScriptedSpeak","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{}}],"model":[],"tools":[{"name":"book","description":"Book a table.","parameters":{"properties":{"seats":{"type":"integer"}},"required":["seats"],"type":"object"},"executor":"controller","http":null,"timeout":30.0}],"mcp_servers":[],"keyterms":[],"turn":{"silence_ms":500,"min_speech_ms":96,"threshold":0.5},"max_history":100},"name":"kept","labels":{"team":"a"},"channel":null,"agent_uid":null,"remote_uids":[],"preset":[],"history":[],"variables":{},"metadata":{"customer":7},"idle_timeout":300.0,"stop_on_hang_up":false,"max_duration":0.0}}');
INSERT INTO "journal" VALUES(1,2,'default',1,1798205429012,'StatusChanged',1,'{"status":"starting","reason":null,"stages":[],"command":"cmd_ef58e2884b83a566"}');
INSERT INTO "journal" VALUES(1,3,'default',1,1798205429177,'StatusChanged',1,'{"status":"running","reason":null,"stages":[{"role":"listen","provider":"ScriptedListen","model":null,"stands_in_for":null},{"role":"think","provider":"ScriptedThink","model":null,"stands_in_for":null},{"role":"speak","provider":"ScriptedSpeak","model":null,"stands_in_for":null}],"command":null}');
INSERT INTO "journal" VALUES(1,4,'default',1,1798205429182,'CallerJoined',1,'{}');
INSERT INTO "journal" VALUES(1,5,'default',1,1798205429182,'TurnStarted',1,'{"turn":1,"cause":"greeting","commands":[],"script":"Hello there, and welcome.","interruptable":true}');
INSERT INTO "journal" VALUES(1,6,'default',1,1798205429182,'ReplyStarted',1,'{"reply":1,"turn":1,"by_model":false}');
INSERT INTO "journal" VALUES(1,7,'default',1,1798205429590,'AgentSaid',1,'{"reply":1,"text":"Hello there, "}');
INSERT INTO "journal" VALUES(1,8,'default',1,1798205429990,'AgentSaid',1,'{"reply":1,"text":"and welcome."}');
INSERT INTO "journal" VALUES(1,9,'default',1,1798205429990,'ReplyEnded',1,'{"reply":1,"outcome":"complete","text":"Hello there, and welcome."}');
INSERT INTO "journal" VALUES(1,10,'default',1,1798205429990,'TurnEnded',1,'{"turn":1,"outcome":"ok","reason":null,"text":"Hello there, and welcome.","commands":[],"latency_ms":7,"stages_ms":{"clause":3,"speak":3}}');
INSERT INTO "journal" VALUES(1,11,'default',1,1798205431546,'TurnStarted',1,'{"turn":2,"cause":"voice","commands":[],"script":null,"interruptable":true}');
INSERT INTO "journal" VALUES(1,12,'default',1,1798205431546,'UserSaid',1,'{"turn":2,"text":"A table."}');
INSERT INTO "journal" VALUES(1,13,'default',1,1798205431546,'ReplyStarted',1,'{"reply":2,"turn":2,"by_model":true}');
INSERT INTO "journal" VALUES(1,14,'default',1,1798205431546,'ToolStarted',1,'{"call_id":"call_6acf42bf887b76bef9ac_1","reply":2,"name":"book","arguments":"{\"seats\": 2}","ref":"","executor":"controller","timeout_ms":30000}');
INSERT INTO "journal" VALUES(1,15,'default',1,1798205431546,'ReplyEnded',1,'{"reply":2,"outcome":"complete","text":""}');
INSERT INTO "journal" VALUES(1,16,'default',1,1798205431569,'ToolFinished',1,'{"call_id":"call_6acf42bf887b76bef9ac_1","name":"book","executor":"controller","outcome":"ok","result":"ref 42","late":false}');
INSERT INTO "journal" VALUES(1,17,'default',1,1798205431569,'ReplyStarted',1,'{"reply":3,"turn":2,"by_model":true}');
INSERT INTO "journal" VALUES(1,18,'default',1,1798205431988,'AgentSaid',1,'{"reply":3,"text":"You said: "}');
INSERT INTO "journal" VALUES(1,19,'default',1,1798205432370,'AgentSaid',1,'{"reply":3,"text":"ref 42"}');
INSERT INTO "journal" VALUES(1,20,'default',1,1798205432370,'ReplyEnded',1,'{"reply":3,"outcome":"complete","text":"You said: ref 42"}');
INSERT INTO "journal" VALUES(1,21,'default',1,1798205432370,'TurnEnded',1,'{"turn":2,"outcome":"ok","reason":null,"text":"You said: ref 42","commands":[],"latency_ms":529,"stages_ms":{"listen":65,"tools":23,"think":2,"clause":0,"speak":0}}');
INSERT INTO "journal" VALUES(1,22,'default',1,1798205432375,'RequestQueued',1,'{"command":"cmd_156c2ddada31aa97","kind":"say","text":"One two six ten red tan ash elm","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO "journal" VALUES(1,23,'default',1,1798205432375,'TurnStarted',1,'{"turn":3,"cause":"say","commands":["cmd_156c2ddada31aa97"],"script":"One two six ten red tan ash elm","interruptable":true}');
INSERT INTO "journal" VALUES(1,24,'default',1,1798205432375,'ReplyStarted',1,'{"reply":4,"turn":3,"by_model":false}');
INSERT INTO "journal" VALUES(1,25,'default',1,1798205432388,'RequestDropped',1,'{"command":"cmd_017284be43fa2cd8","reason":"busy"}');
INSERT INTO "journal" VALUES(1,26,'default',1,1798205433147,'InterruptRequested',1,'{"command":"cmd_e19b747329427bd6"}');
INSERT INTO "journal" VALUES(1,27,'default',1,1798205433147,'AgentSaid',1,'{"reply":4,"text":"One two six"}');
INSERT INTO "journal" VALUES(1,28,'default',1,1798205433147,'ReplyEnded',1,'{"reply":4,"outcome":"cut","text":"One two six"}');
INSERT INTO "journal" VALUES(1,29,'default',1,1798205433147,'TurnEnded',1,'{"turn":3,"outcome":"interrupted","reason":"interrupt","text":"One two six","commands":["cmd_156c2ddada31aa97"],"latency_ms":5,"stages_ms":{"clause":1,"speak":4}}');
INSERT INTO "journal" VALUES(1,30,'default',1,1798205433155,'RequestQueued',1,'{"command":"cmd_3649bea1b146aa45","kind":"think","text":"fail","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO "journal" VALUES(1,31,'default',1,1798205433155,'TurnStarted',1,'{"turn":4,"cause":"text","commands":["cmd_3649bea1b146aa45"],"script":null,"interruptable":true}');
INSERT INTO "journal" VALUES(1,32,'default',1,1798205433155,'UserSaid',1,'{"turn":4,"text":"fail"}');
INSERT INTO "journal" VALUES(1,33,'default',1,1798205433155,'ReplyStarted',1,'{"reply":5,"turn":4,"by_model":true}');
INSERT INTO "journal" VALUES(1,34,'default',1,1798205433157,'ReplyEnded',1,'{"reply":5,"outcome":"failed","text":""}');
INSERT INTO "journal" VALUES(1,35,'default',1,1798205433157,'ProblemReported',1,'{"severity":"error","code":"provider_failed","message":"The think provider ScriptedThink failed: no luck","stage":"think"}');
INSERT INTO "journal" VALUES(1,36,'default',1,1798205433157,'ReplyStarted',1,'{"reply":6,"turn":4,"by_model":false}');
INSERT INTO "journal" VALUES(1,37,'default',1,1798205433389,'AgentSaid',1,'{"reply":6,"text":"Sorry, "}');
INSERT INTO "journal" VALUES(1,38,'default',1,1798205434589,'AgentSaid',1,'{"reply":6,"text":"something went wrong on my side. "}');
INSERT INTO "journal" VALUES(1,39,'default',1,1798205435549,'AgentSaid',1,'{"reply":6,"text":"Could you say that again?"}');
INSERT INTO "journal" VALUES(1,40,'default',1,1798205435549,'ReplyEnded',1,'{"reply":6,"outcome":"complete","text":"Sorry, something went wrong on my side. Could you say that again?"}');
INSERT INTO "journal" VALUES(1,41,'default',1,1798205435549,'TurnEnded',1,'{"turn":4,"outcome":"error","reason":"provider_failed","text":"Sorry, something went wrong on my side. Could you say that again?","commands":["cmd_3649bea1b146aa45"],"latency_ms":8,"stages_ms":{"clause":2,"speak":1}}');
INSERT INTO "journal" VALUES(1,42,'default',1,1798205435589,'SessionUpdated',1,'{"command":"cmd_b3800b4972e8a74e","agent":{"extends":null,"app":null,"instructions":"You are a helpful voice assistant. Answer in one or two short, plain sentences.","greeting":"Hello there, and welcome.","failure_message":"","language":"en","text_only":false,"listen":[{"provider":"stayline.testing:ScriptedListen","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"lines":["A table."]}],"think":[{"provider":"stayline.testing:ScriptedThink","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"replies":{"table":{"tool":"book","arguments":{"seats":2}},"fail":{"error":"no luck"}}}],"speak":[{"provider":"openai","base_url":"http://127.0.0.1:1/v1","api_key":"sealed:97947b743a5f0d15","headers":{},"timeout":null,"extra":{}}],"model":[{"provider":"stayline.testing:ScriptedRealtime","base_url":null,"api_key":null,"headers":{},"timeout":null,"extra":{},"connection_limit":2,"handle_lifetime":60}],"tools":[{"name":"book","description":"Book a table.","parameters":{"properties":{"seats":{"type":"integer"}},"required":["seats"],"type":"object"},"executor":"controller","http":null,"timeout":30.0}],"mcp_servers":[],"keyterms":[],"turn":{"silence_ms":500,"min_speech_ms":96,"threshold":0.5},"max_history":100},"stages":[{"role":"model","provider":"ScriptedRealtime","model":null,"stands_in_for":null}],"labels":null}');
INSERT INTO "journal" VALUES(1,43,'default',1,1798205435599,'RequestQueued',1,'{"command":"cmd_bff599560a1a9d41","kind":"think","text":"Bye","interruptable":true,"urgent":true,"metadata":{}}');
INSERT INTO "journal" VALUES(1,44,'default',1,1798205435599,'TurnStarted',1,'{"turn":5,"cause":"text","commands":["cmd_bff599560a1a9d41"],"script":null,"interruptable":true}');
INSERT INTO "journal" VALUES(1,45,'default',1,1798205435599,'UserSaid',1,'{"turn":5,"text":"Bye"}');
INSERT INTO "journal" VALUES(1,46,'default',1,1798205435599,'ReplyStarted',1,'{"reply":7,"turn":5,"by_model":true}');
INSERT INTO "journal" VALUES(1,47,'default',1,1798205435606,'HandleSaved',1,'{"provider":"ScriptedRealtime","handle":"handle_1"}');
INSERT INTO "journal" VALUES(1,48,'default',1,1798205435789,'AgentSaid',1,'{"reply":7,"text":"You"}');
INSERT INTO "journal" VALUES(1,49,'default',1,1798205435989,'AgentSaid',1,'{"reply":7,"text":" said:"}');
INSERT INTO "journal" VALUES(1,50,'default',1,1798205436189,'AgentSaid',1,'{"reply":7,"text":" Bye"}');
INSERT INTO "journal" VALUES(1,51,'default',1,1798205436189,'ReplyEnded',1,'{"reply":7,"outcome":"complete","text":"You said: Bye"}');
INSERT INTO "journal" VALUES(1,52,'default',1,1798205436189,'TurnEnded',1,'{"turn":5,"outcome":"ok","reason":null,"text":"You said: Bye","commands":["cmd_bff599560a1a9d41"],"latency_ms":4,"stages_ms":{"speak":2}}');
INSERT INTO "journal" VALUES(1,53,'default',1,1798205437192,'ConnectionRestarting',1,'{"provider":"ScriptedRealtime","reason":"time_limit","error":null}');
INSERT INTO "journal" VALUES(1,54,'default',1,1798205437193,'ConnectionRestarted',1,'{"provider":"ScriptedRealtime","reason":"time_limit","route":"handle","gap_ms":1,"error":null,"stages":[{"role":"model","provider":"ScriptedRealtime","model":null,"stands_in_for":null}]}');
INSERT INTO "journal" VALUES(1,55,'default',1,1798205437200,'CallerLeft',1,'{}');
INSERT INTO "journal" VALUES(1,56,'default',1,1798205437204,'StatusChanged',1,'{"status":"stopping","reason":"requested","stages":[],"command":"cmd_ba99ebc5c65ce755"}');
INSERT INTO "journal" VALUES(1,57,'default',1,1798205437205,'StatusChanged',1,'{"status":"stopped","reason":"requested","stages":[],"command":null}');
CREATE TABLE labels (
        project TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        PRIMARY KEY (project, key, value, session)
    ) WITHOUT ROWID;
INSERT INTO "labels" VALUES('default','team','a',1);
CREATE TABLE sealed_keys (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        ref TEXT NOT NULL,
        project TEXT NOT NULL,
        sealed BLOB NOT NULL,
        PRIMARY KEY (session, ref)
    ) WITHOUT ROWID
    ;
INSERT INTO "sealed_keys" VALUES(1,'sealed:97947b743a5f0d15','default',X'F81FC33913BFA975874B9FD5E0F69BA889A8973511ADFF4894AC994FCD0ACC75134A58AEF77B');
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
INSERT INTO "sessions" VALUES(1,'ses_6acf42bf887b76bef9ac','default','kept',NULL,'{"team": "a"}','stopped',1798205428992,1798205429012,1798205437205,1,NULL,1798205452205);
CREATE INDEX sessions_by_project ON sessions (project, number);
CREATE INDEX sessions_by_status ON sessions (project, status, number);
CREATE INDEX sessions_by_channel ON sessions (project, channel, number) WHERE channel NOT NULL;
CREATE INDEX sessions_by_owner ON sessions (owner) WHERE owner NOT NULL;
CREATE INDEX labels_by_session ON labels (session);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('sessions',1);
COMMIT;
PRAGMA user_version = 1;
