// Writes the bytecode cache of the bundle that it is given. V8 compiles a function when it first runs, so this loads
// every part of the program first. It prints the help, which the build discards.
import { renameSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { loadBundle } from "./load-bundle.mjs";

const { exports, script, cacheFile } = loadBundle(pathToFileURL(process.argv[2]));
await exports.loadDaemon();
await exports.main(["--help"]);
await exports.main(["crds"]);

const partial = `${cacheFile}.${process.pid}`;
writeFileSync(partial, script.createCachedData());
renameSync(partial, cacheFile);
