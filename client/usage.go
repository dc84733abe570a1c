package client

// UsageRequest chooses the folder whose children Usage lists.
type UsageRequest struct {
	Path Path `json:"path"`
}

// Usage says what takes the space.
type Usage struct {
	Stores  []StoreUsage `json:"stores"`
	Rules   []UsageRow   `json:"rules"`
	Folders []UsageRow   `json:"folders"`
}

// StoreUsage splits the bytes on a store. The five parts add up to UsedBytes.
type StoreUsage struct {
	Name      string `json:"name"`
	UsedBytes int64  `json:"used_bytes"`
	LiveBytes int64  `json:"live_bytes"`
	// TrashBytes are held only for the trash and for earlier versions.
	TrashBytes   int64 `json:"trash_bytes"`
	SurplusBytes int64 `json:"surplus_bytes"`
	// ReclaimableBytes belong to no file any more, or to trash that has expired.
	ReclaimableBytes int64 `json:"reclaimable_bytes"`
	JournalBytes     int64 `json:"journal_bytes"`
	// RoomBytes is -1 where there is no known limit.
	RoomBytes    int64 `json:"room_bytes"`
	GrowthPerDay int64 `json:"growth_bytes_per_day"`
	// DaysLeft is nil where the store has no limit or is not growing.
	DaysLeft *float64 `json:"days_left"`
}

// UsageRow sums the sizes of the files under one rule or in one folder, each counted once.
type UsageRow struct {
	Name      Path  `json:"name"`
	Files     int64 `json:"files"`
	LiveBytes int64 `json:"live_bytes"`
	// TrashBytes covers the trash and earlier versions, until they expire and
	// become ReclaimableBytes.
	TrashBytes       int64 `json:"trash_bytes"`
	ReclaimableBytes int64 `json:"reclaimable_bytes"`
	// SurplusBytes counts the copies of live files that no rule needs.
	SurplusBytes int64 `json:"surplus_bytes"`
}
