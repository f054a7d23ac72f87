import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { fingerprintOf } from "../../src/delivery/revision/revision.ts";
import { MAX_DOWNLOAD_BYTES, withinDiskLimit } from "../../src/delivery/source/disk.ts";
import { runProgram } from "../../src/runtime/program.ts";
import { faultOf, fetchGit, saying, textsOf } from "../delivery/source/fetching.ts";
import { type HttpsGitServer, startHttpsGitServer } from "../delivery/source/https-server.ts";
import { type Files, link } from "../delivery/source/repository.ts";
import { scratchDir } from "../support/scratch.ts";

let server: HttpsGitServer;
beforeAll(async () => {
  server = await startHttpsGitServer();
});
afterAll(() => server.close());

let count = 0;
async function serving(files: Files) {
  const repository = await server.create(`files-${++count}`);
  await repository.push(files);
  const at = (path?: string, spec?: object) => fetchGit({ url: repository.url, path }, server.credentials, spec);
  return { repository, at };
}

/** A directory of this machine that would make a valid source. */
function outsideDirectory(): string {
  const directory = scratchDir("outside");
  writeFileSync(join(directory, "sign.yaml"), JSON.stringify(saying("outside")));
  writeFileSync(join(directory, "kustomization.yaml"), "resources: [sign.yaml]");
  return directory;
}

const variant = (name: string, path: string) => ({
  name,
  clusterLabelSelector: { matchLabels: { [name]: "yes" } },
  path,
});
const chart = (version: string) => ({ apiVersion: "v2", name: "shop", version });

describe("plain files", () => {
  test("are those of a directory at any depth, or one file, as they were committed", async () => {
    const { at } = await serving({
      ".gitattributes": "*.yaml ident export-ignore",
      "deploy/b.yaml": saying("$Id$", "b"),
      "deploy/a/deep.json": saying("deep", "a"),
      "deploy/c.yml": link("../common/c.txt"),
      "deploy/loop": link("."),
      "deploy/README.md": "# Not: [yaml",
      "deploy/.github/ci.yaml": "on: push",
      "common/c.txt": saying("linked", "c"),
    });
    expect(await textsOf(at("deploy/"))).toEqual(["a=deep", "b=$Id$", "c=linked"]);
    expect(await textsOf(at("common/c.txt"))).toEqual(["c=linked"]);
  });

  test("that are missing, broken, or mixed with a kustomization or a submodule are refused", async () => {
    const { repository, at } = await serving({
      "docs/README.md": "Nothing",
      "broken/a.yaml": "kind: [",
      "mixed/app/kustomization.yaml": {},
      "nested/a.yaml": saying("a"),
    });
    await repository.git("update-index", "--add", "--cacheinfo", `160000,${"1".repeat(40)},nested/module`);
    await repository.git("commit", "--message=Submodule");
    await repository.publish("main");
    expect(await faultOf(at("dpeloy"))).toBe('InvalidSource: the repository has no "dpeloy"');
    expect(await faultOf(at("docs"))).toMatch(/^EmptySource/);
    expect(await faultOf(at("broken"))).toMatch(/^InvalidSource: broken\/a.yaml/);
    expect(await faultOf(at("mixed"))).toContain('"mixed/app" has a kustomization.yaml');
    expect(await faultOf(at("nested"))).toContain('"nested/module" is a submodule');
  });
});

describe("a kustomization", () => {
  test("is built with its bases, and the last variant that has a path decides", async () => {
    const overlay = (size: string) => ({ resources: ["../../base"], nameSuffix: `-${size}` });
    const { at } = await serving({
      "base/kustomization.yaml": { resources: ["sign.yaml"] },
      "base/sign.yaml": saying("open"),
      "overlays/small/kustomization.yaml": overlay("small"),
      "overlays/large/kustomization.yaml": overlay("large"),
      "plain/sign.yaml": saying("plain"),
    });
    const fetching = at("overlays/small", { variants: [variant("large", "overlays/large"), variant("odd", "plain")] });
    expect(await textsOf(fetching)).toEqual(["sign-small=open"]);
    expect(await textsOf(fetching, { large: "yes" })).toEqual(["sign-large=open"]);
    expect(await textsOf(fetching, { large: "yes", odd: "yes" })).toEqual(["sign=plain"]);
    expect(await faultOf(at("base", { variants: [variant("up", "../base")] }))).toContain("inside the repository");
  });

  test("gives a remote base no credentials, even on the same server", async () => {
    vi.stubEnv("SSL_CERT_FILE", server.identity.certificate);
    onTestFinished(() => void vi.unstubAllEnvs());
    const base = await server.create("public-base");
    await base.push({ "app/kustomization.yaml": { resources: ["sign.yaml"] }, "app/sign.yaml": saying("remote") });
    const { at } = await serving({ "kustomization.yaml": { resources: [`${base.url}//app?ref=main`] } });
    server.requests.length = 0;
    expect(await textsOf(at())).toEqual(["sign=remote"]);
    const sent = server.requests.filter(({ url }) => url.startsWith("/public-base"));
    expect(new Set(sent.map(({ authorization }) => authorization))).toEqual(new Set([undefined]));
  });

  test("that is broken says why, the same each time, and quotes no value", async () => {
    const { at } = await serving({
      "missing/kustomization.yaml": { resources: ["sgin.yaml"] },
      "secret/kustomization.yaml": { secretGenerator: [{ name: "login", literals: ["hunter2"] }] },
      "patch/kustomization.yaml": { patches: [{ patch: "password: `\n  hunter2: [" }] },
      "env/kustomization.yaml": { secretGenerator: [{ name: "login", envs: ["prod.env"] }] },
    });
    const missing = await faultOf(at("missing"));
    expect(missing).toMatch(/^InvalidSource: kustomize cannot build missing: .*sgin.yaml/);
    expect(await faultOf(at("missing"))).toBe(missing);
    expect(await faultOf(at("env"))).toMatch(/prod.env: no such file/);
    for (const path of ["secret", "patch"]) {
      expect(await faultOf(at(path))).toMatch(/^InvalidSource: kustomize cannot build (?!.*hunter2)/);
    }
  });

  test("with a slip in its own file is told what the slip is", async () => {
    const cases = {
      kind: ["kind: kustomization\nresources: [a.yaml]", /: kind should be Kustomization or Component$/],
      twice: ["resources: []\nresources: []", /line 2: this is not plain YAML \(duplicate key\)$/],
      alias: ["resources: *all", /^InvalidSource: .* has an alias with no anchor/],
    } as const;
    const files = Object.entries(cases).map(([name, [text]]) => [`${name}/kustomization.yaml`, text]);
    const { at } = await serving(Object.fromEntries(files));
    for (const [name, [, cause]] of Object.entries(cases)) expect(await faultOf(at(name)), name).toMatch(cause);
  });

  test("cannot reach outside the repository", async () => {
    const outside = outsideDirectory();
    const climbing = `${"../".repeat(20)}${outside.slice(1)}`;
    const cases = {
      absolute: [{ resources: [outside] }, "outside the repository"],
      climbing: [{ bases: [climbing] }, "outside the repository"],
      indirect: [{ resources: ["../climbing"] }, "outside the repository"],
      linked: [{ resources: ["../door"] }, "symbolic link that leaves"],
      generated: [{ configMapGenerator: [{ name: "a", files: [`${outside}/sign.yaml`] }] }, "is not in or below"],
      patched: [{ patches: [{ path: `${climbing}/sign.yaml` }] }, "is not in or below"],
      local: [{ resources: [`file://${outside}`] }, "not https"],
    } as const;
    const files = Object.entries(cases).map(([name, [content]]) => [`${name}/kustomization.yaml`, content]);
    const { at } = await serving({ ...Object.fromEntries(files), door: link(outside) });
    for (const [name, [, cause]] of Object.entries(cases)) expect(await faultOf(at(name)), name).toContain(cause);
  });
});

test("a chart is taken with its local dependencies, and is the same revision at a commit that leaves it alone", async () => {
  const dependencies = [{ name: "common", version: "1.0.0", repository: "file://../common" }];
  const { repository, at } = await serving({
    "stable/Chart.yaml": { ...chart("1.0.0"), dependencies },
    "stable/templates/sign.yaml": saying("stable"),
    "common/Chart.yaml": { ...chart("1.0.0"), name: "common" },
    "common/templates/common.yaml": saying("from the dependency", "common"),
    "beta/Chart.yaml": chart("2.0.0"),
    "plain/sign.yaml": saying("plain"),
  });
  const spec = { variants: [variant("beta", "beta")] };
  const { revision } = await at("stable", spec);
  expect(revision.chart?.editions).toMatchObject([{ version: "1.0.0" }, { version: "2.0.0", chosenBy: ["beta"] }]);
  expect(String(revision.chart?.editions[0]?.tar)).toContain("from the dependency");
  await repository.push({ "README.md": "More" });
  expect(fingerprintOf((await at("stable", spec)).revision)).toBe(fingerprintOf(revision));
  expect(await faultOf(at("plain", spec))).toBe("BadVariant: the paths must all be charts, or none of them");
});

test("a link that leaves the repository is refused wherever it is used, and harms no other path", async () => {
  const outside = outsideDirectory();
  const depending = (repository: string) => ({
    ...chart("1.0.0"),
    dependencies: [{ name: "shop", version: "1.0.0", repository }],
  });
  const { at } = await serving({
    door: link(outside),
    "file/sign.yaml": link(`${outside}/sign.yaml`),
    "climbing/up": link(`${"../".repeat(20)}${outside.slice(1)}`),
    "chained/sign.yaml": link("../door/sign.yaml"),
    "chart/Chart.yaml": chart("1.0.0"),
    "chart/templates/sign.yaml": link(`${outside}/sign.yaml`),
    "parent/Chart.yaml": depending("file://../chart"),
    "far/Chart.yaml": depending(`file://${outside}`),
    "sound/sign.yaml": saying("open"),
  });
  for (const path of [".", "door", "door/sign.yaml", "file", "climbing", "chained", "chart", "parent"]) {
    expect(await faultOf(at(path)), path).toMatch(/symbolic link that leaves the repository|which is a link/);
  }
  expect(await faultOf(at("far"))).toContain("outside");
  expect(await textsOf(at("sound"))).toEqual(["sign=open"]);
});

describe("limits", () => {
  test("a small download that stands for too many files, or too large ones, is not checked out", async () => {
    const { repository, at } = await serving({});
    const treeOf = (length: number, entry: string) =>
      repository.feed(Array.from({ length }, (_, index) => `${entry}\t${index}\n`).join(""), "mktree");
    const blobOf = async (text: string) => `100644 blob ${await repository.feed(text, "hash-object", "-w", "--stdin")}`;
    const publish = async (tree: string) => repository.publish(`${await repository.git("commit-tree", tree)}:main`);

    await publish(await treeOf(513, await blobOf(" ".repeat(2 ** 20))));
    expect(await faultOf(at())).toMatch(/^TooLarge: .* 512 MiB of files$/);
    await publish(await treeOf(101, `040000 tree ${await treeOf(1000, await blobOf(""))}`));
    expect(await faultOf(at())).toMatch(/^TooLarge: .* 100000 files$/);
  });

  test("a program whose download grows too large is stopped", async () => {
    const directory = scratchDir("download");
    const bounds = { directory, what: "the download", signal: new AbortController().signal };
    const running = withinDiskLimit(bounds, (signal) => runProgram("sleep", ["600"], { directory, signal }));
    writeFileSync(join(directory, "pack"), "");
    truncateSync(join(directory, "pack"), MAX_DOWNLOAD_BYTES + 1);
    await expect(running).rejects.toThrow("the download is over the limit of 256 MiB");
  });
});
