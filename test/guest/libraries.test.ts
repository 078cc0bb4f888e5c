import { describe, expect, test } from "vitest";
import { openCells } from "../cells/support.ts";
import { dataPython } from "../support/machine.ts";
import { openGuest } from "./support.ts";

/** `CELLHOST_TEST_ROLLBACKS=100` is the long form. */
const ROUNDS = Number(process.env.CELLHOST_TEST_ROLLBACKS ?? 2);

/** It needs no package, so it runs on whichever Python is under test. */
const IDLE_POOL = "an idle thread pool";

const libraries = {
  pyarrow: [
    `import pandas as pd, pyarrow as pa, pyarrow.csv, pyarrow.dataset as ds
pa.set_cpu_count(4)
frame = pd.DataFrame({"k": [1, 2] * 20_000, "v": range(40_000)}); frame.to_csv("t.csv")`,
    `frame.to_parquet("t.parquet", row_group_size=5000)
groups = ds.dataset("t.parquet").to_table().group_by("k").aggregate([("v", "sum")])
len(pd.read_parquet("t.parquet")), len(groups), len(pa.csv.read_csv("t.csv"))`,
    "(40000, 2, 40000)",
  ],
  duckdb: [
    `import duckdb, os
def make(): return duckdb.connect(config={"threads": 4}).execute("create table t as from range(500000)")
db, spare = make(), make(); db.execute("copy t to 't.parquet'")`,
    `spare.close(); spare = make()
query = "select count(distinct range % 1000) from "
[each.sql(query + table).fetchall()[0][0] for each, table in ((db, "t"), (duckdb, "'t.parquet'"))]`,
    "[1000, 1000]",
  ],
  "scikit-learn": [
    `import os; os.environ["OMP_NUM_THREADS"] = "2"
import numpy as np; from sklearn.cluster import KMeans; from sklearn.ensemble import RandomForestClassifier
points = np.repeat(np.eye(3), 400, axis=0)`,
    `labels = KMeans(3, n_init=1).fit_predict(points)
len(set(labels)), RandomForestClassifier(4, n_jobs=2).fit(points, labels).score(points, labels)`,
    "(3, 1.0)",
  ],
  "joblib's processes": [
    "from joblib import Parallel, delayed",
    "sum(Parallel(n_jobs=2)(delayed(abs)(n) for n in range(100)))",
    "4950",
  ],
  scipy: [
    "import numpy as np, scipy.fft, scipy.linalg",
    "float(scipy.fft.fft2(np.ones((512, 512)), workers=2)[0, 0].real), float(scipy.linalg.det(np.eye(400)))",
    "(262144.0, 1.0)",
  ],
  [IDLE_POOL]: [
    "from concurrent.futures import ThreadPoolExecutor; pool = ThreadPoolExecutor(3)",
    "sum(pool.map(abs, range(100)))",
    "4950",
  ],
};

describe.runIf(process.platform === "linux")("rollback is exact", () => {
  test.each(Object.entries(libraries))(
    "with %s",
    async (name, [setUp, use, expected]) => {
      const { given, run, crash } = await openGuest({
        python: name === IDLE_POOL ? undefined : dataPython,
      });
      await given(`${setUp}\nnumbers = (n for n in range(10**9))`);
      for (let round = 0; round < ROUNDS; round++) {
        expect(await run(use)).toBe(expected);
        expect(await crash(`next(numbers)\n${use}`)).toBe("");
        expect(await run("next(numbers)")).toBe(String(round));
      }
      expect(await run(use)).toBe(expected);
    },
    60_000 + ROUNDS * 5000,
  );

  test("and names a DuckDB whose threads cannot be started again", async () => {
    const { given, run, crash } = await openGuest({ python: dataPython });
    await given(`import duckdb; locked = duckdb.connect(); locked.execute("set lock_configuration = true")
streaming = duckdb.connect().execute("from range(3000000)"); streaming.fetchone()`);
    expect((await crash("streaming.fetchall()")).match(/`\w+`/g)).toEqual(["`locked`"]);
    expect(await run('locked.sql("select 1")')).toContain("closed");
    expect(await run("len(streaming.fetchall())")).toBe("2999999");
  });

  test("but is not tried with a DuckDB file, or with threads of an unknown library", async () => {
    const { guest, given } = await openGuest({ python: dataPython });
    await given('import duckdb; db = duckdb.connect("file.duckdb")');
    expect(guest.standby?.unsafe).toBe("a DuckDB file was open (file.duckdb)");
    await given("db.close()");
    expect(guest.standby).toMatchObject({ unsafe: undefined });
    await given(
      "import ctypes; c = ctypes.CDLL(None); c.pthread_create(ctypes.byref(ctypes.c_ulong()), None, c.pause, None)",
    );
    expect([guest.standby, guest.noStandby]).toEqual([undefined, expect.stringContaining("native threads")]);
  });
});

test.runIf(process.platform === "linux")("what libraries say of a fork is shown only for a cell's own", async () => {
  const { ok } = await openCells("python", { python: process.env.CELLHOST_TEST_PYTHON });
  // Like JAX's handler and that of tokenizers. `malloc_stats` writes to stderr.
  await ok(`import ctypes, os, sys, warnings
c, thread, forks = ctypes.CDLL(None), ctypes.c_ulong(), []
os.register_at_fork(before=lambda: forks.append(warnings.warn("it forked", RuntimeWarning)))
c["__register_atfork"](c.malloc_stats, None, c.malloc_stats, None)
c.prctl(15, b"event_engine")  # A thread starts with the name of its maker.
c.pthread_create(ctypes.byref(thread), None, c.pause, None)`);
  expect(await ok("os.write(2, b'mine'); bool(forks)")).toMatchObject({ stderr: "mine", repr: "True" });
  expect((await ok("os.waitpid(os.fork() or os._exit(0), 0)")).stderr).toMatch(/it forked.*Arena/s);

  // gRPC, which is known by its threads' names, does not bear a fork at all.
  await ok("sys.modules['grpc'] = type(sys)('grpc'); forks.clear()");
  expect((await ok("del sys.modules['grpc']; len(forks)")).repr).toBe("0");
  expect((await ok("bool(forks)")).repr).toBe("True");
});
