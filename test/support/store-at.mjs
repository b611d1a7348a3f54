import { natsStore } from "troupe/nats";
import { postgresStore } from "troupe/postgres";

/** A store on a server, from options that can be passed to another process. */
export const storeAt = (place) => ("url" in place ? postgresStore(place) : natsStore(place));
