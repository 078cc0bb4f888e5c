// Every subject and bucket. A peer is known by the subject that it could publish on, which NATS permissions can tie to
// its credentials, and never by what a message says.
import { randomBytes } from "node:crypto";

export type Kind = "worker" | "host";

/** What one set of NATS permissions is for. */
export type Role = "caller" | "worker" | `host.${string}`;

/** A worker or a tool host. A worker's name is its id. */
export interface Address {
  kind: Kind;
  name: string;
}

export const discoverySubject = (kind: Kind) => `cellhost.roll.${kind}`;
export const to = ({ kind, name }: Address, token: string) => `cellhost.to.${kind}.${name}.${token}`;
export const from = ({ kind, name }: Address, token: string) => `cellhost.from.${kind}.${name}.${token}`;
export const nameIn = (subject: string) => String(subject.split(".")[3]);
/** Where JetStream's answers go. */
export const inboxOf = (role: Role) => `cellhost.inbox.${role}`;
/** Where one worker asks another whether it still holds a session. */
export const holderOf = (worker: string) => `cellhost.holder.${worker}`;

/** In place of a token: meant for every caller. */
export const EVERYONE = "all";

export const SESSIONS_BUCKET = "cellhost_sessions";
export const CHECKPOINTS_BUCKET = "cellhost_checkpoints";
/** Holds messages that are too large for NATS. Each tool host has its own. */
export const transferBucketOf = ({ kind, name }: Address) =>
  kind === "host" ? `cellhost_host_${name}` : "cellhost_parcels";

export const newToken = () => randomBytes(12).toString("hex");
export const isToken = (value: unknown): value is string => typeof value === "string" && /^[0-9a-f]{24}$/.test(value);
export const isHostName = (name: string) => /^[A-Za-z][\w-]{0,63}$/.test(name);
