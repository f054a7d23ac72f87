import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { findCondition } from "../../src/api/meta.ts";
import { eventually } from "../support/eventually.ts";
import type { Fleet } from "../support/fleet.ts";

export function stateDirOf(fleet: Fleet, name: string): string {
  const flag = fleet.daemon(name).flags.find((flag) => flag.startsWith("--state-dir="));
  return flag?.slice("--state-dir=".length) ?? expect.fail(`${name} has no state directory`);
}

export function storedCertificate(fleet: Fleet, name: string): X509Certificate {
  const text = readFileSync(join(stateDirOf(fleet, name), "identity.json"), "utf8");
  return new X509Certificate(Buffer.from(/"certificate": ?"(.*?)"/.exec(text)?.[1] ?? "", "base64"));
}

export async function conditionOf(fleet: Fleet, name: string, type: string) {
  return findCondition((await fleet.cluster(name))?.status?.conditions, type);
}

export function urlsAskedOf(fleet: Fleet, name: string): string[] {
  return fleet.shim(name).requests.map(({ url }) => url);
}

export async function untilStatus(fleet: Fleet, name: string, status: object): Promise<void> {
  await eventually(async () => expect((await fleet.cluster(name))?.status).toMatchObject(status));
}

export async function untilExpelled(fleet: Fleet, name: string): Promise<void> {
  const daemon = fleet.daemon(name);
  await eventually(() => expect(daemon.exit).toMatchObject({ code: 1 }));
  expect(daemon.records().at(-1)?.msg).toMatch(/was revoked; to join again/);
}

export async function expectToObey(fleet: Fleet, ...names: string[]): Promise<void> {
  const { results } = await fleet.command({ clusterSelector: names.join(), url: "/version" });
  expect(results).toMatchObject(Object.fromEntries(names.map((name) => [name, { state: "Succeeded" }])));
}
