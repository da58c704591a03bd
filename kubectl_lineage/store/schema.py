"""The store's tables. MIGRATIONS[n] takes a store from version n to n + 1; a released step never changes.

A task does not refer to its files one by one, but to listings: runs of about a thousand neighbouring names, stored
once by content. So a second run over a data set adds a few rows, and its times.

URIs and paths are blobs, since file names need not be UTF-8. Times are nanoseconds since the epoch.
"""

MIGRATIONS = [
    """
    CREATE TABLE runs (
        key INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        label TEXT NOT NULL,
        kind TEXT NOT NULL,
        namespace TEXT NOT NULL,
        name TEXT NOT NULL,
        status TEXT NOT NULL,
        complete INTEGER NOT NULL,
        started INTEGER,
        finished INTEGER,
        moment INTEGER NOT NULL,  -- The start, or when it was first stored.
        cluster TEXT,
        labels TEXT NOT NULL,
        git_commit TEXT,
        tasks INTEGER NOT NULL,
        gaps INTEGER NOT NULL,
        inputs INTEGER NOT NULL DEFAULT 0,
        input_bytes INTEGER NOT NULL DEFAULT 0,
        outputs INTEGER NOT NULL DEFAULT 0,
        output_bytes INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX runs_by_moment ON runs (moment);
    CREATE INDEX runs_by_label ON runs (label);

    -- Apart from `runs`, so that listing them reads no manifest.
    CREATE TABLE run_details (
        run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
        record TEXT NOT NULL,
        overview TEXT NOT NULL DEFAULT '{}',
        ledger TEXT NOT NULL DEFAULT '{}'
    );

    CREATE TABLE tasks (
        key INTEGER PRIMARY KEY,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        id TEXT NOT NULL,
        pod_uid TEXT NOT NULL,
        parent TEXT,
        position INTEGER NOT NULL,
        started INTEGER,
        finished INTEGER,
        record TEXT NOT NULL,
        UNIQUE (run, id)
    );

    CREATE TABLE rollups (
        task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
        uri BLOB NOT NULL
    );
    CREATE INDEX rollups_by_task ON rollups (task);

    CREATE TABLE versions (
        key INTEGER PRIMARY KEY,
        uri BLOB NOT NULL,
        sha256 BLOB,
        size INTEGER,
        modified INTEGER,
        etag TEXT,
        version_id TEXT,
        details TEXT
    );
    CREATE INDEX versions_by_uri ON versions (uri, size, modified);
    CREATE INDEX versions_by_hash ON versions (sha256) WHERE sha256 IS NOT NULL;
    CREATE INDEX versions_unhashed ON versions (uri) WHERE sha256 IS NULL;
    CREATE INDEX versions_by_etag ON versions (etag) WHERE etag IS NOT NULL;

    CREATE TABLE listings (key INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE);

    CREATE TABLE entries (
        listing INTEGER NOT NULL,
        position INTEGER NOT NULL,
        version INTEGER NOT NULL,
        written INTEGER NOT NULL,  -- Lets a query find a version's writers without passing its readers.
        PRIMARY KEY (listing, position)
    ) WITHOUT ROWID;
    CREATE INDEX entries_by_version ON entries (version, written);

    CREATE TABLE uses (
        key INTEGER PRIMARY KEY,
        task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
        side TEXT NOT NULL,  -- inputs, outputs or superseded.
        listing INTEGER NOT NULL,
        endpoint TEXT,
        -- A file's path is path_prefix, then its URI less the first uri_cut bytes. NULL for objects.
        path_prefix BLOB,
        uri_cut INTEGER NOT NULL,
        files INTEGER NOT NULL,
        size INTEGER NOT NULL,
        times BLOB NOT NULL  -- When each entry was used, packed: read it with unpack_times.
    );
    CREATE INDEX uses_by_task ON uses (task, side);
    CREATE INDEX uses_by_listing ON uses (listing);

    -- Opened frames, kept until their run's record is whole.
    CREATE TABLE frames (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        seen_in TEXT,
        plain BLOB NOT NULL
    );
    CREATE INDEX frames_by_run ON frames (run);
    """,
    """
    ALTER TABLE runs ADD COLUMN api_version TEXT NOT NULL DEFAULT '';
    ALTER TABLE runs ADD COLUMN cluster_id TEXT;
    -- The rule on secrets that the run was saved under. One from before today's passes through that as it is read.
    ALTER TABLE runs ADD COLUMN redaction INTEGER NOT NULL DEFAULT 0;
    UPDATE runs SET api_version = coalesce(
        (SELECT json_extract(record, '$.workload.api_version') FROM run_details WHERE run = runs.key), '');
    CREATE INDEX runs_by_name ON runs (name);
    """,
    """
    ALTER TABLE runs ADD COLUMN metrics TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE tasks ADD COLUMN task_group INTEGER NOT NULL DEFAULT 0;

    CREATE TABLE tracker_runs (run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, id TEXT NOT NULL);
    CREATE INDEX tracker_runs_by_id ON tracker_runs (id);
    CREATE INDEX tracker_runs_by_run ON tracker_runs (run);

    -- A text is kept once. Which file it shows is each run's own claim, since masking hides the proof.
    CREATE TABLE texts (key INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, packed BLOB NOT NULL);
    CREATE TABLE snapshots (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        sha256 TEXT NOT NULL,
        text INTEGER NOT NULL,
        PRIMARY KEY (run, sha256)
    ) WITHOUT ROWID;
    CREATE INDEX snapshots_by_text ON snapshots (text);
    """,
    """
    -- A bit for each entry whose hash is an earlier run's.
    ALTER TABLE uses ADD COLUMN reused BLOB;

    ALTER TABLE rollups ADD COLUMN written INTEGER NOT NULL DEFAULT 0;
    -- Among the task's exact ones. NULL for any other.
    ALTER TABLE rollups ADD COLUMN position INTEGER;
    ALTER TABLE rollups ADD COLUMN endpoint TEXT;
    ALTER TABLE rollups ADD COLUMN record TEXT;
    ALTER TABLE rollups ADD COLUMN names BLOB;
    CREATE INDEX exact_rollups ON rollups (written, uri) WHERE position IS NOT NULL;
    CREATE INDEX vague_rollups ON rollups (written) WHERE position IS NULL;

    -- The last version in each place whose hash a later run may take.
    CREATE TABLE known (
        site TEXT NOT NULL,  -- A cluster and namespace, or empty for this machine.
        uri BLOB NOT NULL,
        identity BLOB NOT NULL,
        sha256 BLOB NOT NULL,
        size INTEGER NOT NULL,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        PRIMARY KEY (site, uri)
    ) WITHOUT ROWID;
    CREATE INDEX known_here ON known (identity) WHERE site = '';
    CREATE INDEX known_by_run ON known (run);
    """,
    """
    -- Whether it was recorded here, rather than only fetched.
    ALTER TABLE runs ADD COLUMN is_own INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE runs ADD COLUMN saves INTEGER NOT NULL DEFAULT 0;

    CREATE TABLE identity (id BLOB NOT NULL);
    INSERT INTO identity VALUES (randomblob(16));

    CREATE TABLE events (
        id TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        subject BLOB NOT NULL,
        at INTEGER NOT NULL,
        is_own INTEGER NOT NULL,
        record TEXT NOT NULL
    );
    CREATE INDEX events_by_subject ON events (kind, subject, at);

    -- What a deleted run made and another still holds, by its hash or else its ETag.
    CREATE TABLE orphans (content PRIMARY KEY, run TEXT NOT NULL) WITHOUT ROWID;

    -- The entries of each remote that were sent or fetched.
    CREATE TABLE exchanged (remote TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (remote, name)) WITHOUT ROWID;
    CREATE TABLE sent (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        remote TEXT NOT NULL,
        saves INTEGER NOT NULL,
        fingerprint TEXT NOT NULL,
        with_snapshots INTEGER NOT NULL,
        names TEXT NOT NULL,  -- Of the entry and its parts, with spaces between.
        PRIMARY KEY (run, remote)
    ) WITHOUT ROWID;
    -- How far a remote has been read, in its own terms.
    CREATE TABLE marks (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    """,
    """
    -- How many of a run's files have no known size.
    ALTER TABLE runs ADD COLUMN unsized_inputs INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN unsized_outputs INTEGER NOT NULL DEFAULT 0;
    UPDATE runs SET (unsized_inputs, unsized_outputs) = (
        SELECT count(DISTINCT iif(side = 'inputs', version, NULL)), count(DISTINCT iif(side = 'outputs', version, NULL))
        FROM tasks JOIN uses ON task = tasks.key JOIN entries USING (listing) JOIN versions v ON v.key = version
        WHERE run = runs.key AND v.size IS NULL
    ) WHERE key IN (
        SELECT run FROM versions v CROSS JOIN entries ON version = v.key CROSS JOIN uses USING (listing)
        CROSS JOIN tasks ON tasks.key = task WHERE v.sha256 IS NULL AND v.size IS NULL);

    -- The runs that a sync does not fetch again.
    CREATE TABLE deleted (run TEXT PRIMARY KEY) WITHOUT ROWID;
    INSERT INTO deleted SELECT value FROM marks WHERE name GLOB 'deleted/*';
    DELETE FROM marks WHERE name GLOB 'deleted/*';

    -- The ID of the run that an entry holds. It is the fourth part of the entry's name.
    ALTER TABLE exchanged ADD COLUMN run TEXT;
    UPDATE exchanged SET run = json_extract('["' || replace(name, '.', '","') || '"]', '$[3]');
    DELETE FROM exchanged WHERE name NOT LIKE '%.%';

    CREATE INDEX runs_by_duration ON runs (finished - moment);
    """,
]
