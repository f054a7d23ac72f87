import { ROOT } from "../../api/cluster.ts";
import { COMMAND_DEFAULTS, type CommandSpec } from "../../api/cluster-controller.ts";
import type { Rollout } from "../../api/rollout.ts";
import { compileSelector, type Selector, SelectorError } from "../../api/selector.ts";
import { digestOf } from "../../runtime/digest.ts";
import { type Command, commandProblem, fitsInAFrame, writes } from "../command.ts";
import type { Fleet } from "./ports.ts";

/** The command cannot run until its object is edited. */
export class InvalidCommand extends Error {
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** A spec, checked and with its defaults. */
export interface Plan {
  /** The command as it travels, and the digest of that. */
  text: string;
  textDigest: string;
  /** Covers only what is asked of a cluster. When it changes, the command runs again everywhere. */
  requestDigest: string;
  writes: boolean;
  selector: Selector;
  selectorDigest: string;
  deadlineMs: number;
  skipOffline: boolean;
  suspended: boolean;
  rollout: Rollout | undefined;
}

export function commandOf(spec: CommandSpec): Command {
  const { destination, method, url = "", body, contentType, timeoutSeconds } = { ...COMMAND_DEFAULTS, ...spec };
  return { destination, method, url, body, contentType, timeoutSeconds };
}

export function requestDigestOf(spec: CommandSpec): string {
  const { destination, method, url, body, contentType } = commandOf(spec);
  return digestOf(JSON.stringify({ destination, method, url, body, contentType })).slice(0, 32);
}

export function planOf(spec: CommandSpec): Plan {
  const { deadlineSeconds, whenOffline, suspend } = { ...COMMAND_DEFAULTS, ...spec };
  const command = commandOf(spec);
  const problem = commandProblem(command);
  if (problem) throw new InvalidCommand("InvalidRequest", problem);
  const text = JSON.stringify(command);
  if (!fitsInAFrame(text)) throw new InvalidCommand("InvalidRequest", "the body is too large for one that is not text");
  return {
    text,
    textDigest: digestOf(text),
    requestDigest: requestDigestOf(spec),
    writes: writes(command),
    selector: selectorOf(spec),
    selectorDigest: digestOf(JSON.stringify([spec.clusterSelector, spec.clusterLabelSelector])).slice(0, 16),
    deadlineMs: deadlineSeconds * 1000,
    skipOffline: whenOffline === "Skip",
    suspended: suspend ?? false,
    rollout: spec.rollout,
  };
}

function selectorOf(spec: CommandSpec): Selector {
  try {
    return compileSelector(spec);
  } catch (error) {
    throw error instanceof SelectorError ? new InvalidCommand("InvalidSelector", error.message) : error;
  }
}

/** The clusters that a selector matches, and the literals in it that name none, which will fail. */
export function resolve(selector: Selector, fleet: Fleet): Set<string> {
  const candidates = selector.exact ? selector.literals.flatMap((name) => fleet.get(name) ?? []) : fleet.all();
  const selected = new Set<string>();
  for (const cluster of candidates) {
    if (cluster.phase !== "Revoked" && selector.matches(cluster)) selected.add(cluster.name);
  }
  for (const literal of selector.literals) {
    const cluster = fleet.get(literal.slice(literal.lastIndexOf("/") + 1));
    if (!cluster || (literal.includes("/") && cluster.path !== literal)) selected.add(belowRoot(literal));
    else if (cluster.phase === "Revoked" && selector.matches(cluster)) selected.add(cluster.name);
  }
  return selected;
}

/** A path keeps a slash, so that it can never be taken for the name of a cluster elsewhere. */
function belowRoot(literal: string): string {
  const rest = literal.slice(ROOT.length + 1);
  return literal.startsWith(`${ROOT}/`) && rest.includes("/") ? rest : literal;
}
