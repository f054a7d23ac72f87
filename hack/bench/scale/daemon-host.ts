// A program: many real daemons in one process. Only their shim is replaced.
import { subscribe } from "node:diagnostics_channel";
import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import { pino } from "pino";
import type { Shim } from "../../../src/commands/executor/shim.ts";
import { runUntilStopped } from "../../../src/daemon/daemon.ts";
import { Flags } from "../../../src/daemon/flag-values.ts";
import { parseOptions } from "../../../src/daemon/options.ts";
import { systemClock } from "../../../src/runtime/clock.ts";
import type { TreeLink } from "../../../src/tree/context.ts";
import type { Tree } from "../../../src/tree/tree.ts";
import type { Frame } from "../../../src/tunnel/protocol.ts";
import { answerTo } from "../workload.ts";
import { serveCalls } from "./calls.ts";

/** Totals since the process began. */
export interface Counts {
  /** What the shims were asked. */
  requests: number;
  /** Command and result frames that these daemons sent, to anyone and to the root. */
  frames: number;
  framesToRoot: number;
  /** Links that had been attached by, and ended. */
  linksLost: number;
  /** Of TCP payload, both ways, on the links that these daemons dialled. */
  linkBytes: number;
  cpuMs: number;
}

const counts = { requests: 0, frames: 0, framesToRoot: 0, linksLost: 0 };
const trees = new Map<string, Tree>();
const sockets = new Set<Socket>();
const log = pino({ level: "error" }, process.stderr);

subscribe("net.client.socket", (message) => {
  const { socket } = message as { socket: Socket };
  sockets.add(socket.once("close", () => sockets.delete(socket)));
});

const shim: Shim = async ({ method, body }) => {
  counts.requests++;
  const answer = answerTo(method, body);
  return { status: answer.code, headers: {}, body: Buffer.from(answer.body), truncated: false };
};

function countFrames(link: TreeLink): void {
  const send = link.send.bind(link);
  link.send = (frame: Frame): void => {
    if (frame.type === "command" || frame.type === "results") {
      counts.frames++;
      if (link.peer.member.path.length === 1) counts.framesToRoot++;
    }
    send(frame);
  };
}

function observe({ router }: Tree): void {
  for (const link of router.links) countFrames(link);
  router.onLink.add(countFrames);
  const countLoss = (link: TreeLink): unknown => link.onClosed.add(() => counts.linksLost++);
  if (router.parent) countLoss(router.parent);
  router.onParent.add(countLoss);
}

const calls = {
  /** Resolves once the daemon has joined and attached, with its address if it listens. */
  async start(flags: Record<string, string>): Promise<string | undefined> {
    const options = parseOptions(new Flags({ ...flags, remoteShimEndpoint: "in-process" }), false);
    const { signal } = new AbortController();
    setMaxListeners(0, signal);
    const runtime = { clock: systemClock, log, signal, random: Math.random };
    const tree = await new Promise<Tree>((onReady, reject) => {
      runUntilStopped(options, runtime, { shim, onReady }).catch(reject);
    });
    trees.set(options.name, tree);
    observe(tree);
    return tree.address();
  },

  counts(): Counts {
    const { user, system } = process.cpuUsage();
    const linkBytes = [...sockets].reduce((sum, socket) => sum + socket.bytesRead + socket.bytesWritten, 0);
    return { ...counts, linkBytes, cpuMs: (user + system) / 1000 };
  },

  /** The present parent of each daemon whose home is this cluster. */
  parentsOfChildren(home: string): (string | null)[] {
    const children = [...trees.values()].filter(({ identity }) => identity.home === home);
    return children.map(({ router }) => router.parent?.peer.member.name ?? null);
  },
};
export type DaemonCalls = typeof calls;

serveCalls(calls);
