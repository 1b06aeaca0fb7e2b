/** In seconds. */
export const [hour, day] = [3600, 86_400];

export const timeText = (seconds: number) => new Date(1000 * seconds).toISOString().slice(0, 19).replace('T', ' ');
