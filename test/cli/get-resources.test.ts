import { expect, test } from "vitest";
import { apiVersionOf, parseWanted, resolveType } from "../../src/cli/get/resources.ts";
import { UsageError } from "../../src/runtime/errors.ts";

const resource = (group, version, kind, shortNames: string[] = [], categories: string[] = []) => {
  const singular = kind.toLowerCase();
  return { group, version, kind, singular, plural: `${singular}s`, namespaced: true, shortNames, categories };
};
const catalog = [
  resource("", "v1", "Service", ["svc", "job"], ["all"]),
  resource("batch", "v1", "Job"),
  resource("serving.example.com", "v2", "Service", ["ksvc"], ["all"]),
  resource("serving.example.com", "v1", "Service", ["ksvc"], ["all"]),
];

test.each([
  ["services", ["v1"]],
  ["job", ["batch/v1"]],
  ["ksvc", ["serving.example.com/v2"]],
  ["service.serving.example.com", ["serving.example.com/v2"]],
  ["services.v1.serving.example.com", ["serving.example.com/v1"]],
  ["services.serving", ["serving.example.com/v2"]],
  ["all", ["v1", "serving.example.com/v2"]],
  ["services.batch", []],
])("%s resolves to %j", (type, expected) => {
  expect(resolveType(catalog, type).map(apiVersionOf)).toEqual(expected);
});

test.each([["pods,"], ["pod/"], ["pod/a/b"], ["pod/a", "b"], ["pods", ".."], ["pods?watch"]])(
  "a request that starts with %s and is malformed is wrong usage",
  (...words) => {
    expect(() => parseWanted(words)).toThrow(UsageError);
  },
);
