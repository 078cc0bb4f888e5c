// Any page that the user visits can send requests to a loopback server, and any local user can connect to one.
import { createHash, createHmac, randomBytes, timingSafeEqual } from "node:crypto";

const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

/** Whether a `Host` header names this machine's loopback. */
export function isLoopbackName(host: string): boolean {
  return LOOPBACK_HOST.test(host);
}

export function newToken(): string {
  return randomBytes(24).toString("base64url");
}

/**
 * A 403 for a request under another name than loopback's (DNS rebinding) or from another site's page. The port is
 * not compared with the listener's, so that a forwarded port works.
 */
export function refuseForeign({ headers }: Request): Response | undefined {
  const host = headers.get("host") ?? "";
  if (!isLoopbackName(host)) return refusal(403, "This server answers only as 127.0.0.1 or localhost.");
  const origin = headers.get("origin");
  if (origin !== null && origin !== `http://${host}`) return refusal(403, "This server does not answer other sites.");
  return undefined;
}

/** A 401 for a request without `Authorization: Bearer TOKEN`. */
export function refuseWithoutToken({ headers }: Request, token: string): Response | undefined {
  const given = /^Bearer +(.*)$/i.exec(headers.get("authorization") ?? "")?.[1] ?? "";
  if (isSameSecret(given, token)) return undefined;
  const message =
    'The token is missing or wrong. Send the one that the server printed as "Authorization: Bearer TOKEN".';
  return refusal(401, message, { "www-authenticate": "Bearer" });
}

/**
 * An address that opens one thing without the token. An image, a frame or a download cannot send a header, and what a
 * cell wrote must never find the token in its address.
 */
export function signed(token: string, path: string): string {
  return `${path}/${createHmac("sha256", token).update(path).digest("base64url")}`;
}

export function isSameSecret(given: string, secret: string): boolean {
  const digest = (text: string) => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(given), digest(secret));
}

function refusal(status: number, error: string, headers?: Record<string, string>): Response {
  return Response.json({ error }, { status, headers });
}
