import { expect } from "vitest";
import type { GitSource } from "../../../src/api/delivery-source.ts";
import { InvalidSource } from "../../../src/delivery/revision/errors.ts";
import { factsFor } from "../../../src/delivery/revision/facts.ts";
import { render } from "../../../src/delivery/revision/render.ts";
import type { Resolved } from "../../../src/delivery/revision/resolve.ts";
import { resolveAnySource } from "../../../src/delivery/source/remote.ts";
import { among, configMap, secretWith } from "../revision/sources.ts";

export const saying = (text: string, name = "sign") => configMap(name, { text });

/** What the origin makes of a git source, with a Secret of these keys. */
export function fetchGit(git: GitSource, keys?: Record<string, string>, spec: object = {}): Promise<Resolved> {
  const source = { git: { ...git, ...(keys && { secretRef: { name: "login" } }) } };
  const access = { secrets: among(secretWith("login", keys ?? {})), signal: new AbortController().signal };
  return resolveAnySource({ metadata: { name: "shop" }, spec: { source, ...spec } }, access);
}

/** The ConfigMaps that a cluster with these labels gets, as `name=text`. */
export async function textsOf(fetching: Promise<Resolved>, labels = {}): Promise<string[]> {
  const { revision } = await fetching;
  const rendered = render(revision, factsFor(revision, { name: "paris", path: ["root", "paris"], labels }));
  return rendered.map((json) => JSON.parse(json)).map(({ metadata, data }) => `${metadata.name}=${data.text}`);
}

/** As `Reason: message`. */
export async function faultOf(fetching: Promise<Resolved>): Promise<string> {
  const error = await fetching.then(
    () => expect.fail("it was fetched"),
    (thrown) => thrown,
  );
  if (!(error instanceof InvalidSource)) throw error;
  return `${error.reason}: ${error.message}`;
}
