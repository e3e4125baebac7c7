CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
CREATE TABLE runs (
	id TEXT NOT NULL,
	nonce TEXT NOT NULL,
	name TEXT NOT NULL,
	cluster_name TEXT NOT NULL,
	sweep JSON NOT NULL,
	cluster JSON NOT NULL,
	overrides JSON NOT NULL,
	limits JSON,
	charges JSON,
	history JSON,
	news JSON,
	pins JSON NOT NULL,
	imported_from TEXT,
	recorded BOOLEAN NOT NULL,
	flow_run_id TEXT,
	notes JSON NOT NULL,
	created_at DATETIME NOT NULL,
	finished_at DATETIME,
	cancelled_at DATETIME,
	stopped_at DATETIME,
	over_budget BOOLEAN NOT NULL,
	cleaned_at DATETIME,
	lease_holder TEXT,
	lease_epoch INTEGER NOT NULL,
	lease_expires_at DATETIME, version TEXT, error TEXT, overview JSON, parent_id TEXT, place INTEGER, allowance DOUBLE, extensions JSON, profile_of TEXT, profile JSON,
	PRIMARY KEY (id)
);
CREATE INDEX ix_runs_flow_run_id ON runs (flow_run_id);
CREATE TABLE notices (
	"key" TEXT NOT NULL,
	told JSON NOT NULL,
	sent_at DATETIME NOT NULL,
	PRIMARY KEY ("key")
);
CREATE TABLE jobs (
	token TEXT NOT NULL,
	run_id TEXT NOT NULL,
	number INTEGER NOT NULL,
	name TEXT NOT NULL,
	folder TEXT NOT NULL,
	case_number INTEGER NOT NULL,
	case_label TEXT NOT NULL,
	block INTEGER NOT NULL,
	attempt INTEGER NOT NULL,
	retries INTEGER NOT NULL,
	paired BOOLEAN NOT NULL,
	confirms BOOLEAN NOT NULL,
	node_count INTEGER NOT NULL,
	gpus INTEGER NOT NULL,
	limit_s INTEGER,
	avoid JSON NOT NULL,
	suspects JSON NOT NULL,
	pinned JSON NOT NULL,
	calls INTEGER NOT NULL,
	stalled BOOLEAN NOT NULL,
	phase TEXT NOT NULL,
	slurm_id TEXT,
	slurm_cluster TEXT NOT NULL,
	slurm_state TEXT,
	reason TEXT NOT NULL,
	nodes JSON NOT NULL,
	withdrawn TEXT,
	refused BOOLEAN NOT NULL,
	reopened BOOLEAN NOT NULL,
	sent_at DATETIME,
	started_at DATETIME,
	ended_at DATETIME,
	queue_wait_s INTEGER,
	elapsed_s INTEGER, retry_failed BOOLEAN DEFAULT 0 NOT NULL, purpose TEXT, repeat INTEGER,
	PRIMARY KEY (token),
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
CREATE INDEX ix_jobs_run_id ON jobs (run_id);
CREATE TABLE trials (
	job_token TEXT NOT NULL,
	position INTEGER NOT NULL,
	variant TEXT NOT NULL,
	folder TEXT NOT NULL,
	limit_s INTEGER,
	status TEXT NOT NULL,
	failure TEXT,
	value DOUBLE,
	detail TEXT NOT NULL,
	evidence JSON NOT NULL,
	warnings JSON NOT NULL,
	facts JSON NOT NULL,
	PRIMARY KEY (job_token, position),
	FOREIGN KEY(job_token) REFERENCES jobs (token)
);
CREATE TABLE series (
	id TEXT NOT NULL,
	cluster TEXT NOT NULL,
	sweep TEXT NOT NULL,
	case_label TEXT NOT NULL,
	variant TEXT NOT NULL,
	params JSON NOT NULL,
	metric TEXT NOT NULL,
	unit TEXT NOT NULL,
	higher_is_better BOOLEAN NOT NULL,
	margin_pct DOUBLE NOT NULL, is_side_metric BOOLEAN DEFAULT 0 NOT NULL,
	PRIMARY KEY (id)
);
CREATE TABLE points (
	series_id TEXT NOT NULL,
	run_id TEXT NOT NULL,
	at DATETIME NOT NULL,
	recorded BOOLEAN NOT NULL,
	metric TEXT NOT NULL,
	value DOUBLE,
	variance DOUBLE,
	starts_level BOOLEAN NOT NULL,
	finding TEXT,
	baseline TEXT,
	verdict TEXT,
	flipped BOOLEAN NOT NULL,
	trials INTEGER NOT NULL,
	gpu_hours DOUBLE,
	noise_pct DOUBLE,
	noise_freedom INTEGER,
	facts JSON NOT NULL, accepted_at DATETIME,
	PRIMARY KEY (series_id, run_id),
	FOREIGN KEY(series_id) REFERENCES series (id)
);
CREATE TABLE regressions (
	series_id TEXT NOT NULL,
	run_id TEXT NOT NULL,
	at DATETIME NOT NULL,
	"before" DOUBLE NOT NULL,
	"after" DOUBLE NOT NULL,
	cause JSON NOT NULL,
	closed_as TEXT,
	closed_by TEXT,
	PRIMARY KEY (series_id, run_id),
	FOREIGN KEY(series_id) REFERENCES series (id)
);
CREATE TABLE bisections (
	id TEXT NOT NULL,
	search JSON NOT NULL,
	"values" JSON NOT NULL,
	subjects JSON NOT NULL,
	tried JSON NOT NULL,
	unbuilt JSON NOT NULL,
	budget_gpu_hours DOUBLE,
	PRIMARY KEY (id)
);
CREATE INDEX ix_runs_parent_id ON runs (parent_id);
CREATE INDEX ix_runs_profile_of ON runs (profile_of);
