/** What a Delivery's standing means for the user, and what to type next. */
import type { ClusterGroup } from "../../api/delivery.ts";
import { count } from "../../views/names.ts";
import { hasFailed, isRollingOut, type Standing, sizeOf } from "./standing.ts";
import { namesOf } from "./view.ts";

/** A line for the user to copy, from the words after the program's name. */
type Line = (words: string) => string;

export function adviceOn(standing: Standing, line: Line): string[] {
  const { source, message } = standing;
  const advice = adviceOnClusters(standing, line);
  if (source?.fault === undefined || source.fault === message) return advice;
  return [...advice, `warning: nothing newer can be delivered: ${source.fault}`];
}

function adviceOnClusters(standing: Standing, line: Line): string[] {
  const { name, phase, message, halt, unseen, groups, isDeleted } = standing;
  if (unseen) return [notPickedUp(standing)];
  if (halt) return haltAdvice(standing, halt, line);
  if (phase === "RolledBack") {
    return [
      `${message}`,
      "It stays back until the source changes.",
      `  try it again:  ${line(`delivery retry ${name}`)}`,
    ];
  }
  if (phase === "Invalid") return [`error: ${message}`, "The clusters stay on what they had."];
  if (phase === "Suspended") {
    return [
      "It is paused, so nothing is sent, repaired or removed.",
      `  resume it:  ${line(`delivery resume ${name}`)}`,
    ];
  }
  if (groups.length === 0 && !isDeleted) {
    return ["No cluster is selected, so it runs nowhere. One that matches later will get it."];
  }
  const offline = groups.filter((group) => group.offline);
  const failed = groups.filter((group) => hasFailed(group) && group.state === "Failed");
  const drifted = groups.filter((group) => group.drifted && !group.offline);
  const returning = `Offline, to ${isDeleted ? "follow" : "catch up"} on return: ${namesOf(offline, 12)}`;
  return [
    ...(phase === "Waiting" && isRollingOut(standing) ? [`${message}`] : []),
    ...(offline.length > 0 ? [returning] : []),
    ...(drifted.length > 0 ? [`  see the drift:  ${line(`delivery diff ${name}`)}`] : []),
    ...(failed.length > 0 && !isDeleted ? failureAdvice(standing, failed, line) : []),
  ];
}

export function notPickedUp({ name, unseen }: Standing): string {
  const what = unseen === "it" ? name : `${unseen?.replace(/\bits\b/, `${name}'s`)}`;
  return `No daemon has picked up ${what}. It waits until one runs here with delivery among its --modules.`;
}

function haltAdvice(
  { name, rollout }: Standing,
  { reason, message }: NonNullable<Standing["halt"]>,
  line: Line,
): string[] {
  const back =
    rollout?.stable === undefined ? [] : [`  go back:  ${line(`delivery rollback ${name} --to ${rollout.stable}`)}`];
  if (reason === "Approval") return [message, `  go on:    ${line(`delivery promote ${name}`)}`, ...back];
  if (reason === "TooManyFailures") {
    return [
      `${reason}: ${message}`,
      "No other cluster gets it. Deliver a better one, or:",
      ...back,
      `  try now:  ${line(`delivery retry ${name}`)}`,
      `  go on:    ${line(`delivery promote ${name}`)}`,
    ];
  }
  const isRemoval = reason === "MassRemoval";
  return [
    `${reason}: ${message}`,
    isRemoval
      ? "If that is a mistake, deliver it again with the right files and selector."
      : "Deliver what the clusters should run first, or they go back to what this root knows.",
    `  go on:  ${line(`delivery promote ${name}${isRemoval ? " --allow-removal" : ""}`)}`,
  ];
}

function failureAdvice({ name, revision = 0 }: Standing, failed: ClusterGroup[], line: Line): string[] {
  const keepsTrying = failed.every(({ reason }) => reason !== "CutLink");
  return [
    `${count(sizeOf(failed), "cluster")} failed${keepsTrying ? ", and will keep trying" : ""}.`,
    `  try now:  ${line(`delivery retry ${name}`)}`,
    ...(revision > 1 ? [`  go back:  ${line(`delivery rollback ${name}`)}`] : []),
  ];
}

/** For a command that was to make it Ready. Offline clusters do not fail it, but having none at all does. */
export function exitCodeOf(standing: Standing): number {
  const { phase, unseen, groups, isDeleted } = standing;
  if (phase === "Invalid") return 2;
  if (unseen || isDeleted || phase === "Halted" || phase === "Suspended" || groups.length === 0) return 1;
  if (phase === "RolledBack" || isRollingOut(standing) || standing.unconfirmed) return 1;
  return groups.every(({ state, offline }) => offline || state === "Ready") && phase !== "Progressing" ? 0 : 1;
}
