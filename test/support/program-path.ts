// Runs before each test file, so that it and every daemon that it starts find Helm, git, ssh and kustomize.
import { delimiter } from "node:path";
import { inject } from "vitest";

process.env.PATH = [...(inject("programDirectories") ?? []), process.env.PATH].join(delimiter);
