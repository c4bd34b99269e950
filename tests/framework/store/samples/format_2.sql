BEGIN TRANSACTION;
CREATE TABLE accounting (
	hour INTEGER NOT NULL, 
	owner TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	jobs BIGINT NOT NULL, 
	attempts BIGINT NOT NULL, 
	preemptions BIGINT NOT NULL, 
	cpus DOUBLE NOT NULL, 
	mem DOUBLE NOT NULL, 
	gpus DOUBLE NOT NULL, 
	lost_cpus DOUBLE NOT NULL, 
	lost_gpus DOUBLE NOT NULL, 
	wait DOUBLE NOT NULL, 
	longest_wait DOUBLE NOT NULL, 
	PRIMARY KEY (hour, owner, pool)
);
INSERT INTO "accounting" VALUES(0,'ann','gpu',1,1,1,3.0,4096.0,2.0,3.0,2.0,0.75,0.75);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('2');
CREATE TABLE entries (
	kind TEXT NOT NULL,
	"key" TEXT NOT NULL,
	value TEXT NOT NULL,
	PRIMARY KEY (kind, "key")
);
INSERT INTO "entries" VALUES('control','["cordon", "h1"]','{"kind": "cordon", "fields": {"hostname": "h1", "cordoned": true, "drain": true}}');
INSERT INTO "entries" VALUES('control','["pause", "gpu"]','{"kind": "pause", "fields": {"pool": "gpu", "paused": true}}');
INSERT INTO "entries" VALUES('control','["quota", "ann", "gpu"]','{"kind": "quota", "fields": {"user": "ann", "quota": {"count": 5, "cpus": null, "mem": null, "gpus": 2.0}, "pool": "gpu"}}');
INSERT INTO "entries" VALUES('control','["share", "ann", null]','{"kind": "share", "fields": {"user": "ann", "share": {"cpus": 8.0, "mem": 1024.0, "gpus": null}, "pool": null}}');
INSERT INTO "entries" VALUES('framework_id','mesos','"framework-0000"');
INSERT INTO "entries" VALUES('token','af2bdbe1aa9b6ec1e2ade1d694f41fc71a831d0268e9891562113d8a62add1bf','{"id": "0123456789ab", "user": "ann", "label": "laptop", "created_at": 999.0}');
CREATE TABLE instances (
	id TEXT NOT NULL,
	job INTEGER NOT NULL,
	PRIMARY KEY (id),
	FOREIGN KEY(job) REFERENCES jobs (serial) ON DELETE CASCADE
);
INSERT INTO "instances" VALUES('e3eff0d1-5685-556d-890b-611574cdcf34',2);
INSERT INTO "instances" VALUES('a418a27b-4ea3-5b5f-8a80-f7b608e43c87',1);
CREATE TABLE jobs (
	serial INTEGER NOT NULL,
	id TEXT NOT NULL,
	owner TEXT NOT NULL,
	pool TEXT NOT NULL,
	name TEXT NOT NULL,
	group_id TEXT,
	state TEXT NOT NULL,
	submitted_at DOUBLE NOT NULL,
	settled_at DOUBLE,
	job TEXT NOT NULL,
	progress TEXT NOT NULL, hosts TEXT, backfilled BOOLEAN, failed_by TEXT, revived BOOLEAN, launches BIGINT DEFAULT '0' NOT NULL, attempts INTEGER DEFAULT '0' NOT NULL, accounted INTEGER DEFAULT '0' NOT NULL,
	PRIMARY KEY (serial)
);
INSERT INTO "jobs" VALUES(1,'plain','nobody','default','',NULL,'waiting',1000.5,NULL,'{"id":"plain","resources":{"cpus":1000}}','{"number":0,"submitted_at":1000.5,"attempts":[{"task_id":"plain.1","agent_id":"a1","host":"h1","launched_at":1001.0}],"priority":50,"max_attempts":1}',' h1 ',NULL,NULL,NULL,0,1,0);
INSERT INTO "jobs" VALUES(2,'full','ann','gpu','all fields','g','killed',1002.25,1007.0,'{"id":"full","resources":{"cpus":1500,"mem":2048000,"disk":10000,"gpus":1000,"ports":2,"scalars":[["licence",3000]]},"user":"ann","command":"echo \"na\u00efve $A\"","name":"all fields","priority":70,"pool":"gpu","max_runtime":90.5,"max_attempts":3,"free_retries":false,"backfill":false,"exclusive":true,"constraints":[{"attribute":"rack","operator":"in","values":["r1","r2"],"soft":true}],"group":{"id":"g","rule":"balanced","attribute":"rack","minimum":2,"soft":true,"name":"spread"},"after":["plain"],"env":[["A","1"]],"uris":[{"value":"file:///tool.tgz","executable":true,"extract":false,"cache":true}],"image":"debian:12","labels":[["team","ml"]],"annotations":[["cook","{}"]]}','{"number":1,"submitted_at":1002.25,"state":"killed","attempts":[{"task_id":"full.2","agent_id":"a2","host":"h2","launched_at":1003.0,"backfilled":true,"protected":true,"ports":[31000,31001],"agent_url":"http://h2:5051","state":"preempted","started_at":1004.0,"upgraded_at":1005.0,"ended_at":1006.0,"stop":{"cause":"rebalance","reason":"over share","for_job":"plain","for_user":"nobody"},"reason":"preempted","exit_code":143}],"launches":2,"failures":1,"awaiting":["plain"],"ended_at":1007.0,"reason":"killed on request","priority":70,"max_attempts":3}',' h2 ',NULL,NULL,NULL,2,1,1);
CREATE TABLE leader (
	term BIGINT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (term)
);
INSERT INTO "leader" VALUES(0,0.0);
CREATE TABLE tallies (
	owner TEXT NOT NULL,
	pool TEXT NOT NULL,
	state TEXT NOT NULL,
	jobs BIGINT NOT NULL,
	PRIMARY KEY (owner, pool, state)
);
INSERT INTO "tallies" VALUES('nobody','default','waiting',1);
INSERT INTO "tallies" VALUES('ann','gpu','killed',1);
CREATE UNIQUE INDEX jobs_by_id ON jobs (id);
CREATE INDEX jobs_by_state ON jobs (state, submitted_at, serial);
CREATE INDEX jobs_by_owner ON jobs (owner, state, submitted_at, serial);
CREATE INDEX jobs_by_group ON jobs (group_id, state, submitted_at, serial) WHERE group_id IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (settled_at) WHERE settled_at IS NOT NULL;
CREATE INDEX instances_by_job ON instances (job);
CREATE INDEX jobs_backfilled ON jobs (backfilled, submitted_at, serial) WHERE backfilled IS NOT NULL;
CREATE INDEX jobs_by_failed_by ON jobs (failed_by) WHERE failed_by IS NOT NULL;
CREATE INDEX jobs_unaccounted ON jobs (serial) WHERE accounted < attempts;
COMMIT;
