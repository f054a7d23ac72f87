import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { ROOT } from "../../src/api/cluster.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import type { Benchmark, Row } from "./benchmark.ts";
import { Rig } from "./rig.ts";
import { ThinProxy } from "./thin-proxy.ts";
import { throughTheTree, timeToCompleteMs } from "./timing.ts";

const BYTES_PER_SECOND = 8000;
const ANSWER_BYTES = 200_000;
/** The answer has begun to cross once this much has. */
const BEGUN_BYTES = 4000;

export const thinLink: Benchmark = {
  title: "a 200 KB answer on a link of 8 KB/s, and a small read sent just after it began",
  async run(context) {
    const { dir, own, say, signal } = context;
    const rig = await Rig.launch(context);
    const way = await throughTheTree(rig);
    const answer = randomBytes(ANSWER_BYTES * 0.75).toString("base64");
    const shimSocket = join(dir, "thin.sock");
    let runs = 0;
    const shim = own(
      createServer(({ url }, response) => {
        if (url === "/large") runs++;
        response.end(url === "/large" ? answer : "ok");
      }),
    );
    await once(shim.listen(shimSocket), "listening");
    const proxy = own(await ThinProxy.start(rig.fleet.daemon(ROOT).address ?? "", BYTES_PER_SECOND));
    await rig.fleet.add({
      relay: { parentAddress: proxy.address, listen: true, shimSocket },
      leaf: { parent: "relay", shimSocket },
    });

    const rows: Row[] = [];
    for (const [link, clusterSelector] of [
      ["its own", "relay"],
      ["its relay's", "leaf"],
    ] as const) {
      say(`Timing an answer on ${link} link.`);
      const read = (url: string): Promise<number> => timeToCompleteMs(way, { clusterSelector, url }, 1, signal);
      await read("/small");
      const aloneMs = await read("/small");
      const before = { bytes: proxy.bytes, runs };
      const [largeMs, smallMs] = await Promise.all([
        read("/large"),
        rig
          .until("the answer has begun", async () => proxy.bytes - before.bytes > BEGUN_BYTES)
          .then(() => read("/small")),
      ]);
      // A second copy would still be crossing.
      await rig.until("the link is quiet", async () => systemClock.monotonicMs() - proxy.busyUntilMs > 1000);
      const bytes = proxy.bytes - before.bytes;
      rows.push({
        link,
        bytes,
        runs: runs - before.runs,
        largeMs,
        smallMs,
        aloneMs,
        smallOverLarge: smallMs / largeMs,
      });
    }
    return rows;
  },
};
