const MAX_URL_LENGTH = 8192;

/**
 * Why this is not a plain path and query, if it is not. The origin asks, and so does the cluster that runs the
 * command. What passes cannot name another host, nor climb out of a path prefix in a kubeconfig's server address.
 */
export function urlProblem(url: string): string | undefined {
  if (url === "") return "the url is empty; give a path, such as /version";
  if (url.length > MAX_URL_LENGTH) return `the url is longer than ${MAX_URL_LENGTH} characters; shorten its query`;
  if (/^[a-z][a-z0-9+.-]*:/i.test(url)) {
    return "the url has a scheme or host; give only the path on each cluster's API server, such as /version";
  }
  if (url.includes("\\")) return 'the url has a backslash; separate the path with "/", and write %5C in a query';
  if (/\p{Cc}/u.test(url)) return "the url has a control character, such as a line break; remove it";
  if (url.includes(" ")) return "the url has a space; write it as %20";
  if (/[^!-~]/.test(url)) return "the url has a character outside ASCII; percent-encode it as UTF-8, such as %C3%A9";
  if (url.includes("#")) return 'the url has a fragment, which is never sent; remove it, or write "#" as %23';
  if (!url.startsWith("/")) return 'the url must start with "/", such as /version';

  // Go drops a query parameter that has either of these, and a DELETE without its selector deletes everything.
  if (/%(?![0-9a-f]{2})/i.test(url)) return 'the url has a "%" without two hex digits after it; write it as %25';
  const path = withoutQuery(url);
  if (url.includes(";", path.length)) return 'the url has ";" in its query; separate parameters with "&", or write %3B';

  const decoded = decodeFully(path);
  if (decoded.startsWith("//")) return 'the url starts with "//", which names a host; start it with one "/"';
  if (/\p{Cc}|\\/u.test(decoded)) return "the url's path has an encoded control character or backslash; remove it";
  if (/\/\.\.?(?:[/;?#]|$)/.test(decoded)) return 'the url has a "." or ".." segment; write the path that it leads to';
  return undefined;
}

export function withoutQuery(url: string): string {
  return url.split("?", 1)[0] ?? "";
}

/** The ASCII in the path as the last of any number of proxies would see it, if each decoded it once. */
export function decodeFully(path: string): string {
  let decoded = path;
  for (let previous = ""; decoded !== previous; ) {
    previous = decoded;
    decoded = decoded.replace(/%([0-7][0-9a-f])/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  }
  return decoded;
}
